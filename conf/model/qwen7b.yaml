# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: qwen7b
  path: Qwen/Qwen2.5-7B-Instruct
  licence: Apache-2.0
  paper_name: Qwen_2.5_7B_instruct
  dtype: bfloat16
  vector: paper
  adapter: paper
  layer: 16
  strength: 1.0
  published:
    strength: the paper's
    adapter: the paper's
    vector_layer: 24
    vector_norm: 44.875
