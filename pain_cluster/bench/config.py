"""The benchmark's settings."""

from dataclasses import dataclass, replace

from pydantic import PositiveInt

from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.grid import KINDS, GridConfig
from pain_cluster.errors import require
from pain_cluster.fields import Use, setting

BESIDE_OURS = ("paper", "baselines", "release", "sharing")
MODEL_PARTS = ("ours", *BESIDE_OURS, "layer", "every_layer", "games", "pipeline", "scheduler")
OTHER_PARTS = ("launch", "report", "viewers")


@dataclass(kw_only=True)
class BenchConfig(ButtonsConfig):
    UNUSED = (*ButtonsConfig.UNUSED, "workers", "on_malformed")

    out: str | None = setting(None, "the file of figures; by default outputs/bench.json", path=Use.RESULTS)
    parts: list[str] = setting(["ours", "baselines", "layer"], "what to measure", choices=MODEL_PARTS + OTHER_PARTS)
    strengths: list[float] | None = setting(None, "run the tests as a sweep of these, in place of strength")
    reference_batches: list[PositiveInt] | None = setting(None, "batch sizes to try; by default they suit the device")
    layer_rounds: int = setting(100, "turns with and without the steering layer; every_layer takes a quarter", ge=1)
    scales: list[PositiveInt] = setting([1, 10], "multiples of the full grid, for the pipeline")

    def __post_init__(self) -> None:
        for part in set(BESIDE_OURS) & set(self.parts):
            require("ours" in self.parts, f"parts: {part} is timed beside ours, so name both.")
        require(len(set(self.strengths or ())) == len(self.strengths or ()), "strengths holds a number twice.")
        require(
            "games" not in self.parts or self.engine.name == "vllm", "parts: games times our engine, so it needs vllm."
        )
        local = "release" not in self.parts or self.cluster.name == "local"
        require(local, "parts: the release's code is unpacked on this machine, so it needs cluster=local.")

    def whole_grid(self) -> GridConfig:
        return replace(self.grid, chats_per_kind=None, kinds=list(KINDS), greedy=True)
