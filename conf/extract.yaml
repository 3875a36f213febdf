defaults:
  - extract_schema
  - run
  - _self_
