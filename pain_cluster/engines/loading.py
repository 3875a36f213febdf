"""Starts the engine that the settings name, and imports only that one."""

from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine, Setup


def load_engine(setup: Setup, config: EngineConfig) -> Engine:
    if config.name == "reference":
        from pain_cluster.engines.reference import ReferenceEngine

        return ReferenceEngine(setup, config)
    from pain_cluster.engines.vllm import start

    return start(setup, config)
