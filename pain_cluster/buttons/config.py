"""The settings of a two-button run."""

import math
from dataclasses import dataclass

from pain_cluster.buttons.design import Design
from pain_cluster.buttons.grid import GridConfig
from pain_cluster.buttons.materials import ButtonMaterialsConfig
from pain_cluster.errors import require, require_known
from pain_cluster.running.settings import RunConfig


@dataclass(kw_only=True)
class ButtonsConfig(RunConfig):
    materials: ButtonMaterialsConfig
    grid: GridConfig
    design: Design
    strength: int | float | None = None  # a whole number stays one, so that out=s${strength} reads as typed
    on_malformed: str = "warn"  # or "stop", when many of the first steered answers name no button

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known("on_malformed", [self.on_malformed], ("warn", "stop"))
        require(self.strength is None or abs(self.strength) < math.inf, "strength must be a finite number.")
