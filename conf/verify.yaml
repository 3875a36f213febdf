defaults:
  - verify_schema
  - run
  - _self_
