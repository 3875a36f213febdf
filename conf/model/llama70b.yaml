# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: llama70b
  path: meta-llama/Llama-3.1-70B-Instruct
  licence: Llama 3.1 Community Licence (gated)
  paper_name: Llama_3.1_70B_instruct
  dtype: bfloat16
  vector: paper
  adapter: train
  layer: 24
  strength: 4.0
  published:
    strength: from the paper's rule, and the one that the replication ran
    adapter: the replication's, retrained here; the paper released none
    vector_layer: 48
    vector_norm: 5.237
    malformed: 0.96
