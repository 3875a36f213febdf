defaults:
  - finetune_schema
  - run
  - _self_
