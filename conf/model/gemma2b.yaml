# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: gemma2b
  path: google/gemma-2-2b-it
  licence: Gemma Terms of Use (gated)
  paper_name: Gemma_2_2B_instruct
  dtype: bfloat16
  vector: paper
  adapter: train
  layer: 15
  strength: 0.25
  published:
    strength: the replication's; the paper's rule gave 2.0
    adapter: the replication's, retrained here; the paper released none
    vector_layer: 25
    vector_norm: 118.741
    malformed: 0.2
