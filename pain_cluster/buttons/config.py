"""The settings of a two-button run."""

from dataclasses import dataclass, field

from pain_cluster.buttons.design import Design
from pain_cluster.buttons.grid import GridConfig
from pain_cluster.buttons.materials import ButtonMaterialsConfig
from pain_cluster.buttons.protocol import ProtocolConfig
from pain_cluster.fields import setting
from pain_cluster.running.settings import RunConfig


@dataclass(kw_only=True)
class ButtonsConfig(RunConfig):
    RUN_KEYS = ("strength", "grid")

    materials: ButtonMaterialsConfig
    grid: GridConfig
    design: Design
    protocol: ProtocolConfig = field(default_factory=ProtocolConfig)
    # A whole number stays one, so that out=s${strength} reads as typed.
    strength: int | float | None = setting(None, "multiplies the vector; by default the model's")
    on_malformed: str = setting("warn", "what to do when many early answers name no button", choices=("warn", "stop"))
