# The second model of the games' demonstration. It is not one of the paper's.
name: smollm135m
path: HuggingFaceTB/SmolLM2-135M-Instruct
licence: Apache-2.0
strength: 1.0
