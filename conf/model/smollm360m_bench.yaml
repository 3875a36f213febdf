# The benchmark's model. It is steered at 60% of its depth, as the paper's Qwen models are.
defaults: [smollm360m, _self_]
layer: 18
strength: 1.0
