# The groups of every command that runs the two-button test or prepares a model for it.
defaults:
  - design: paper
  - grid: demo
  - materials: builtin
  - engine: vllm
  - cluster: local
  - model: smollm360m  # after the others, since a model may choose its own grid and materials
  - optional experiment: null  # a preset of your own; see docs/controls.md
  - _self_

strength: ${model.strength}
