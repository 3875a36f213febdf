# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: qwen32b
  path: Qwen/Qwen2.5-32B-Instruct
  revision: 5ede1c97bbab6ce5cda5812749b4c0bdf79b18dd
  licence: Apache-2.0
  paper_name: Qwen_2.5_32B_instruct
  dtype: bfloat16
  vector: paper
  adapter: paper
  layer: 38
  strength: 1.0
  draw_stride: 4  # fits the paper's logs better than 8
  published:
    strength: the paper's
    adapter: the paper's
    vector_layer: 61
    vector_norm: 143.833
