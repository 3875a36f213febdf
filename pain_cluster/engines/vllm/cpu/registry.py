"""Spares vLLM a second process, in which it would import itself again only to look at a model's class."""

import pain_cluster.engines.vllm.cpu.worker  # noqa: F401  # isort: skip  # first, since it adapts torch for the models

from pathlib import Path

from vllm import ModelRegistry

from pain_cluster.models.shape import Shape


def register_class_of(weights: str) -> None:
    """vLLM keeps the class out of this process so as not to start CUDA in it, which can't happen without a GPU."""
    architecture = Shape.read(Path(weights)).family.architecture
    if entry := ModelRegistry.models.get(architecture):
        ModelRegistry.register_model(architecture, entry.load_model_cls())
