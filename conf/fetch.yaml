defaults:
  - fetch_schema
  - run
  - _self_
