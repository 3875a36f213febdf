# @package _global_
defaults:
  - override /grid: full
  - override /materials: paper

model:
  name: llama8b
  path: meta-llama/Llama-3.1-8B-Instruct
  revision: 0e9e39f249a16976918f6564b8830bc894c89659
  licence: Llama 3.1 Community Licence (gated)
  paper_name: Llama_3.1_8B_instruct
  dtype: bfloat16
  vector: paper
  adapter: train
  layer: 16
  strength: 1.5
  published:
    strength: the paper's
    adapter: the replication's, retrained here; the paper released none
    vector_layer: 28
    vector_norm: 8.238
    malformed: 0.1
