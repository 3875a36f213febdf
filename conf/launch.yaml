defaults:
  - launch_schema
  - run
  - _self_
