"""The benchmark's settings."""

from dataclasses import dataclass, replace

from pydantic import PositiveInt

from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.grid import KINDS, GridConfig
from pain_cluster.errors import require
from pain_cluster.fields import Use, setting

MODEL_PARTS = ("ours", "baselines", "layer", "every_layer", "pipeline", "scheduler")
OTHER_PARTS = ("report", "viewers")


@dataclass(kw_only=True)
class BenchConfig(ButtonsConfig):
    UNUSED = (*ButtonsConfig.UNUSED, "workers", "on_malformed")

    out: str | None = setting(None, "the file of figures; by default outputs/bench.json", path=Use.RESULTS)
    parts: list[str] = setting(["ours", "baselines", "layer"], "what to measure", choices=MODEL_PARTS + OTHER_PARTS)
    reference_batches: list[PositiveInt] | None = setting(None, "batch sizes to try; by default they suit the device")
    layer_rounds: int = setting(100, "turns with and without the steering layer; every_layer takes a quarter", ge=1)
    scales: list[PositiveInt] = setting([1, 10], "multiples of the full grid, for the pipeline")

    def __post_init__(self) -> None:
        require("ours" in self.parts or "baselines" not in self.parts, "parts: baselines are timed beside ours.")

    def whole_grid(self) -> GridConfig:
        return replace(self.grid, chats_per_kind=None, kinds=list(KINDS), greedy=True)
