"""Everything that a worker on any node needs to load a steered model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from pain_cluster.engines.check import PROBE_TEXT, check_engine
from pain_cluster.engines.comparison import compare_engine
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine, Setup
from pain_cluster.engines.expected import Expected
from pain_cluster.engines.limits import max_length
from pain_cluster.engines.loading import load_engine
from pain_cluster.models.adapter import Adapter
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource
from pain_cluster.models.unpacking import adapter_folder, merged_weights


class EngineUser(Protocol):
    """What some work asks of its engine. If its requests intervene or read, it also has `interventions = True`."""

    directions: dict[str, np.ndarray]  # named by content, so that studies can share an engine
    longest_request: int
    strength: float  # the greatest that it applies


@dataclass(frozen=True)
class ModelSpec:
    source: ModelSource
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
    interventions: bool = False
    expected: Expected | None = None  # by the start-up check

    @property
    def key(self) -> tuple[object, ...]:
        """Specs with the same key can share a loaded engine."""
        adapter = self.adapter and self.adapter.key
        return self.source, adapter, self.merge_adapter, self.dtype, self.layer, self.monitor_layer

    def serving(self, studies: Sequence[EngineUser]) -> "ModelSpec":
        return replace(
            self,
            directions={name: vector for study in studies for name, vector in study.directions.items()},
            longest_request=max(study.longest_request for study in studies),
            strength=max(study.strength for study in studies),
            interventions=any(getattr(study, "interventions", False) for study in studies),
        )

    @property
    def max_length(self) -> int:
        return max_length(self.longest_request, self.shape.context)

    def unpack(self, device: str) -> Setup:
        if self.adapter and self.merge_adapter:
            weights, adapter = merged_weights(self.source, self.adapter, self.dtype), None
        else:
            weights, adapter = self.source.weights(), self.adapter and adapter_folder(self.adapter)
        names = ("dtype", "layer", "monitor_layer", "directions", "max_length", "interventions")
        same = {name: getattr(self, name) for name in names}
        return Setup(str(weights), str(adapter) if adapter else None, device, **same)

    def load(self, config: EngineConfig, device: str) -> Engine:
        """An engine that has passed the start-up check."""
        assert self.expected, "Only `Model.spec` gives a spec that can be checked."
        setup = replace(self.unpack(device), directions=self.directions | self.expected.named_directions())
        engine = load_engine(setup, config)
        last_layer = self.layer == self.shape.depth - 1
        check_engine(engine, setup, self.chat_format.encode(PROBE_TEXT), self.strength, last_layer)
        compare_engine(engine, setup, self.expected, config.tolerance)
        return engine
