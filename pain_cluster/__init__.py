"""Activation-steering experiments on language models."""
