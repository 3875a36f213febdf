"""Starts the engine that the settings name, and imports only that one."""

from importlib import import_module

from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine, Setup


def import_engine(name: str, device: str) -> None:
    """Most of a small model's loading is imports, and those can be done before the model is known."""
    if name == "reference":
        import_module("pain_cluster.engines.reference")
    else:
        import_module("pain_cluster.engines.vllm").import_vllm(device)


def load_engine(setup: Setup, config: EngineConfig) -> Engine:
    if config.name == "reference":
        from pain_cluster.engines.reference import ReferenceEngine

        return ReferenceEngine(setup, config)
    from pain_cluster.engines.vllm import start

    return start(setup, config)
