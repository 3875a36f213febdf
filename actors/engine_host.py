"""What every actor with a model of its own does to load it."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from actors.environment import use_threads
from actors.title import describe
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine
from pain_cluster.engines.loading import import_engine
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.running.compile_cache import own_compile_cache, use_compile_cache
from pain_cluster.running.preflight import Needs, require_ready

_WIDTH_WORTH_THREADS = 256


class EngineHost:
    def __init__(self, name: str, threads: int) -> None:
        self.name, self.threads = name, threads
        self.held = ExitStack()  # until the process ends

    def __repr__(self) -> str:
        return self.name

    def import_engine(self, engine: str, device: str) -> None:
        """The part of `load` that needs no model."""
        describe(f"{self.name}: importing")
        use_threads(self.threads)
        use_compile_cache(self._compile_cache)
        import_engine(engine, device)

    @cached_property
    def _compile_cache(self) -> Path:
        return self.held.enter_context(own_compile_cache())

    def load(self, spec: ModelSpec, config: EngineConfig, device: str) -> Engine:
        describe(f"{self.name}: loading")
        threads = self.threads if spec.shape.width >= _WIDTH_WORTH_THREADS else 1
        # Each of vLLM's ranks is a process that inherits the number.
        use_threads(max(threads // (config.tensor_parallel or 1), 1) if config.name == "vllm" else threads)
        if isinstance(spec, ModelSpec):  # a coordinator also runs engines that have no weights
            require_ready(Needs.of(spec, config, device))
        use_compile_cache(self._compile_cache)
        return spec.load(config, device)
