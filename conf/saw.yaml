defaults:
  - saw_schema
  - saw_run
  - _self_
