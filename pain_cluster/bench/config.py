"""The benchmark's settings."""

from dataclasses import dataclass, field, replace

from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.grid import KINDS, GridConfig
from pain_cluster.errors import require, require_known

MODEL_PARTS, OTHER_PARTS = ("ours", "baselines", "layer", "pipeline", "scheduler"), ("report", "viewers")


@dataclass(kw_only=True)
class BenchConfig(ButtonsConfig):
    parts: list[str] = field(default_factory=lambda: ["ours", "baselines", "layer"])
    reference_batches: list[int] | None = None  # the batch sizes to try; by default they suit the device
    layer_rounds: int = 100
    scales: list[int] = field(default_factory=lambda: [1, 10])  # multiples of the full grid, for the pipeline

    def __post_init__(self) -> None:
        super().__post_init__()
        require("://" not in (self.out or ""), "out must be a local file.")
        require_known("parts", self.parts, MODEL_PARTS + OTHER_PARTS)
        require("ours" in self.parts or "baselines" not in self.parts, "parts: baselines are timed beside ours.")
        for key in ("reference_batches", "scales"):
            require(all(n >= 1 for n in getattr(self, key) or ()), f"{key} must be at least 1.")
        require(self.layer_rounds >= 1, "layer_rounds must be at least 1.")

    def whole_grid(self) -> GridConfig:
        return replace(self.grid, chats_per_kind=None, kinds=list(KINDS), greedy=True)
