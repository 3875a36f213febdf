defaults:
  - serve_schema
  - _self_
