defaults:
  - calibrate_schema
  - run
  - _self_
