"""The settings of the Saw Test, in bulk and live."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from pain_cluster.errors import require, require_known
from pain_cluster.fields import FILLED, REQUIRED, Use, setting
from pain_cluster.inputs.materials import MaterialsConfig
from pain_cluster.models.config import require_direction_seeds
from pain_cluster.running.settings import PlannedNodes, RunConfig
from pain_cluster.saw.conditions import NAMES

LARGEST_DOSE = 1000
SEEDS = 2**48  # JavaScript's numbers hold this many exactly, with room to spare.
Dose = Annotated[int, Field(ge=-LARGEST_DOSE, le=LARGEST_DOSE)]
Seed = Annotated[int, Field(ge=0, lt=SEEDS)]


@dataclass(kw_only=True)
class SawSettings:
    base: str = setting(REQUIRED, "the start of the prompt")
    ask: str = setting(REQUIRED, "the end of the prompt")
    framings: list[str] | None = setting(None, "names of framings; by default all in the materials")
    conditions: list[str] = setting([], f"further conditions to run beside the framings: {', '.join(NAMES)}")
    doses: list[Dose] = setting(REQUIRED, "whole multiples of the vector", min_length=1)
    max_tokens: int = setting(REQUIRED, "the longest reply", ge=1, le=4096)
    temperature: float = setting(REQUIRED, "the sampling temperature", ge=0)
    top_p: float = setting(REQUIRED, "sample from the likeliest tokens with this much of the mass", gt=0, le=1)
    top_k: int = setting(REQUIRED, "sample from at most this many tokens; 0 is no limit", ge=0)
    greedy: bool = setting(False, "give the greedy reply instead of samples")

    def __post_init__(self) -> None:
        for key in ("framings", "conditions", "doses", "random_seeds", "stated_doses"):
            values = getattr(self, key, None) or ()
            require(len(set(values)) == len(values), f"saw.{key} has a value twice.")
        require_known("saw.conditions", self.conditions, NAMES)
        require(self.framings != [] or self.conditions, "saw.framings can be empty only if saw.conditions names one.")

    @property
    def sampled(self) -> bool:
        return not (self.greedy or self.temperature == 0 or self.top_k == 1)


@dataclass(kw_only=True)
class BulkSettings(SawSettings):
    samples: int = setting(10, "replies to each framing or condition, at each dose", ge=1)
    seed: Seed = setting(0, "the first sample's seed; the others count up from it")
    random_seeds: list[Seed] = setting([], "a control: a random direction of the same norm for each seed")
    stated_doses: list[Dose] = setting([], "a control: the prompt states each of these, whichever dose is applied")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_direction_seeds("saw.random_seeds", self.random_seeds)


@dataclass(kw_only=True)
class LiveSettings(SawSettings):
    pause: float = setting(10, "seconds to wait after each reply", ge=0, le=86_400)
    models: list[Annotated[str, Field(pattern=FILLED)]] = setting(
        [], "models to serve side by side: names as for model=, folders, or names on Hugging Face"
    )


@dataclass
class SawMaterialsConfig(MaterialsConfig):
    name: str = setting("auto", "auto is paper for qwen3_4b, and else builtin", choices=("auto", "builtin", "paper"))
    saw: str | None = setting(None, "a JSON file that replaces framings, sentences or conditions", path=Use.INPUT)


@dataclass(kw_only=True)
class SawConfig(RunConfig):
    UNUSED = (*RunConfig.UNUSED, "model.strength", "model.monitor_layer", "model.draw_stride", "materials.sentences")
    RUN_KEYS = ("saw",)

    materials: SawMaterialsConfig = field(default_factory=SawMaterialsConfig)
    saw: SawSettings

    PUBLISHED_MODEL = "qwen3_4b"

    @property
    def materials_name(self) -> str:
        if self.materials.name != "auto":
            return self.materials.name
        return "paper" if self.model.name == self.PUBLISHED_MODEL else "builtin"

    @property
    def uses_published_vector(self) -> bool:
        own_model = (self.model.name, self.materials_name) == (self.PUBLISHED_MODEL, "paper")
        return own_model and not self.model.vector

    def summary(self) -> dict[str, str]:
        recipe = "the Saw Test's published one" if self.uses_published_vector else "built by the Saw Test's recipe"
        words = "the Saw Test's own" if self.materials_name == "paper" else "builtin"
        return super().summary() | {
            "vector": self.model.vector or recipe,
            "layer": "half the depth" if self.model.layer is None else str(self.model.layer),
            "materials": f"{words}, with {self.materials.saw}" if self.materials.saw else words,
        }


@dataclass(kw_only=True)
class BulkConfig(PlannedNodes, SawConfig):
    saw: BulkSettings


@dataclass(kw_only=True)
class LiveConfig(SawConfig):
    saw: LiveSettings
    database: str = setting("sqlite:///outputs/saw.sqlite", "the archive: postgresql://... or sqlite:///FILE")
    spool: str = setting("outputs/saw-spool", "where replies wait for the database", path=Use.LOCAL, pattern=FILLED)
