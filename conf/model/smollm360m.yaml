# The demonstration model. It is not one of the paper's.
name: smollm360m
path: HuggingFaceTB/SmolLM2-360M-Instruct
licence: Apache-2.0
strength: 1.0
