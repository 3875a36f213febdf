"""Preparing a model: its vector, its adapter and its strength."""
