# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: qwen72b
  path: Qwen/Qwen2.5-72B-Instruct
  revision: 495f39366efef23836d0cfae4fbe635880d2be31
  licence: Qwen licence
  paper_name: Qwen_2.5_72B_instruct
  dtype: bfloat16
  vector: paper
  adapter: paper
  layer: 46
  strength: 1.25
  published:
    strength: the paper's; its rule gave 3.0
    adapter: the paper's
    vector_layer: 76
    vector_norm: 135.835
