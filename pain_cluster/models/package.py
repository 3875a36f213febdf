"""Everything that a worker on any node needs to load a steered model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from pain_cluster.engines.check import PROBE_TEXT, check_engine
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine, Setup, load_engine
from pain_cluster.errors import require
from pain_cluster.files import content_hash
from pain_cluster.models.adapter import CONFIG, Adapter
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import Source
from pain_cluster.running.study import Study


def node_cache() -> Path:
    """For what each machine can rebuild: unpacked adapters, merged weights and compiled graphs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pain-cluster"


@dataclass(frozen=True)
class Package:
    source: Source
    shape: Shape
    chat_format: ChatFormat
    adapter: Adapter | None
    merge_adapter: bool
    dtype: str
    layer: int
    monitor_layer: int
    # What the experiments to be run ask of the engine.
    directions: dict[str, np.ndarray] = field(default_factory=dict)
    longest_request: int = 0
    strength: float = 1.0

    @property
    def key(self) -> tuple[object, ...]:
        """Packages with the same key can share a loaded engine."""
        adapter = self.adapter and self.adapter.hash
        return self.source, adapter, self.merge_adapter, self.dtype, self.layer, self.monitor_layer

    def serving(self, studies: Sequence[Study]) -> "Package":
        return replace(
            self,
            directions={name: vector for study in studies for name, vector in study.directions.items()},
            longest_request=max(study.longest_request for study in studies),
            strength=max(study.strength for study in studies),
        )

    @property
    def max_length(self) -> int:
        """Rounded up, so that similar runs share compiled graphs."""
        return min((self.longest_request // 512 + 1) * 512, self.shape.context)

    def unpack(self, device: str) -> Setup:
        weights, adapter = self.source.weights(), None
        if self.adapter:
            adapter = node_cache() / "adapters" / self.adapter.hash
            if not (adapter / CONFIG).exists():
                self.adapter.write(adapter)
            if self.merge_adapter:
                weights, adapter = self._merged(weights, adapter), None
        return Setup(
            weights=str(weights),
            adapter=str(adapter) if adapter else None,
            device=device,
            dtype=self.dtype,
            layer=self.layer,
            monitor_layer=self.monitor_layer,
            directions=self.directions,
            max_length=self.max_length,
        )

    def load(self, config: EngineConfig, device: str) -> Engine:
        """An engine that has passed the start-up check."""
        setup = self.unpack(device)
        engine = load_engine(setup, config)
        last_layer = self.layer == self.shape.depth - 1
        check_engine(engine, setup, self.chat_format.encode(PROBE_TEXT), self.strength, last_layer)
        return engine

    def _merged(self, weights: Path, adapter: Path) -> Path:
        from pain_cluster.models.weights import load_model

        folder = node_cache() / "merged" / content_hash([self.source.revision, adapter.name, self.dtype])
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                model = load_model(str(weights), self.dtype, "cpu", str(adapter))
                changes = any(weight.any() for name, weight in model.named_parameters() if "lora_B" in name)
                require(changes, "The adapter is all zeros, so merging it would change nothing.")
                model.merge_and_unload(safe_merge=True).save_pretrained(folder.with_suffix(".partial"))
                folder.with_suffix(".partial").rename(folder)
        return folder
