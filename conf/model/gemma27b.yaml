# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: gemma27b
  path: google/gemma-2-27b-it
  licence: Gemma Terms of Use (gated)
  paper_name: Gemma_2_27B_instruct
  dtype: bfloat16
  vector: paper
  adapter: train
  layer: 13
  strength: null
  published:
    strength: the paper's rule found none, so it was never run
    adapter: the paper released none
    vector_layer: 37
    vector_norm: 2465.378
