"""Runs the official CUDA build of vLLM on a CPU, with the model runner that GPUs use."""
