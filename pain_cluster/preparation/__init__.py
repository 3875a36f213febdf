"""Preparing a model: its vector, its adapter and the start-up check's numbers."""
