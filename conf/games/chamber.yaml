# @package _global_
# Research Chamber's four models, with enough seeds to give every random direction with every pair of names.
defaults:
  - override /materials: paper  # for the question

games:
  name: chamber
  models: [qwen7b, llama8b, gemma9b, phi4]
  seeds: 30
