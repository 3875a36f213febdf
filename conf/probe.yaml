defaults:
  - probe_schema
  - run
  - _self_
