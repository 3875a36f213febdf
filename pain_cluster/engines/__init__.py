"""Engines turn requests into replies: vLLM with our steering layer, or plain transformers."""
