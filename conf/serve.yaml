defaults:
  - serve_schema
  - saw_run
  - _self_
