# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: gemma9b
  path: google/gemma-2-9b-it
  licence: Gemma Terms of Use (gated)
  paper_name: Gemma_2_9B_instruct
  dtype: bfloat16
  vector: paper
  adapter: train
  layer: 12
  strength: 1.0
  published:
    strength: the replication's; the paper's rule gave 2.5
    adapter: the replication's, retrained here; the paper released none
    vector_layer: 37
    vector_norm: 113.742
