"""Spares vLLM a second process, in which it would import itself again only to look at a model's class."""

import pain_cluster.engines.vllm.cpu.worker  # noqa: F401  # isort: skip  # first, since it adapts torch for the models

from vllm import ModelRegistry
from vllm.transformers_utils.config import get_config


def register_class_of(weights: str) -> None:
    """vLLM keeps the class out of this process so as not to start CUDA in it, which can't happen without a GPU."""
    for architecture in get_config(weights, trust_remote_code=False).architectures or ():
        if entry := ModelRegistry.models.get(architecture):
            ModelRegistry.register_model(architecture, entry.load_model_cls())
