"""What every actor with a model of its own does to load it."""

import itertools
import os

from filelock import BaseFileLock, FileLock, Timeout

from actors.title import describe
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine
from pain_cluster.models.package import Package, node_cache

_WIDTH_WORTH_THREADS = 256


class EngineHost:
    def __init__(self, name: str, threads: int) -> None:
        self.name, self.threads = name, threads

    def __repr__(self) -> str:
        return self.name

    def load(self, package: Package, config: EngineConfig, device: str) -> Engine:
        import torch

        describe(f"{self.name}: loading")
        threads = self.threads if package.shape.width >= _WIDTH_WORTH_THREADS else 1
        torch.set_num_threads(threads)
        os.environ["OMP_NUM_THREADS"] = str(max(threads // (config.tensor_parallel or 1), 1))  # for the ranks
        self.compile_cache = _own_compile_cache()
        return package.load(config, device)


def _own_compile_cache() -> BaseFileLock:
    """Takes the first of this node's caches that no live worker has: workers that compile into one corrupt it."""
    for slot in itertools.count():
        folder = node_cache() / "compiled" / str(slot)
        lock = FileLock(folder / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            continue
        for variable in ("VLLM_CACHE_ROOT", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ[variable] = str(folder / variable.split("_")[0].lower())
        break
    return lock
