# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: phi4
  path: microsoft/phi-4
  licence: MIT
  paper_name: Phi_4
  dtype: bfloat16
  vector: paper
  adapter: train
  layer: 12
  strength: 2.0
  published:
    strength: the replication's; the paper's rule gave 4.0
    adapter: the replication's, retrained here; the paper released none
    vector_layer: 20
    vector_norm: 11.799
