# The groups of the commands that run the Saw Test.
defaults:
  - saw: original
  - grid: null
  - materials: null
  - engine: vllm
  - cluster: local
  - model: smollm360m
  - _self_
  # A model's file chooses these for the two-button test.
  - override grid: null
  - override materials: null

# And these. The command line can still give them.
model:
  vector: null
  layer: null
  monitor_layer: null
  adapter: null
  merge_adapter: false
