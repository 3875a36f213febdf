defaults:
  - report_schema
  - _self_
