defaults:
  - generate_schema
  - run
  - _self_
