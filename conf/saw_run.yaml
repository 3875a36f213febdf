# The groups of the commands that run the Saw Test.
defaults:
  - saw: original
  - grid: null  # It has no effect here, but a model's preset may choose one.
  - materials: null
  - engine: vllm
  - cluster: local
  - model: smollm360m
  - _self_
  - override materials: null

# A preset's materials, vector, layers and adapter are the paper's, and the Saw Test has its own way to each.
# The command line can still give them.
model:
  vector: null
  layer: null
  monitor_layer: null
  adapter: null
  merge_adapter: false
