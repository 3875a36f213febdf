"""The settings of the Saw Test, in bulk and live."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from pain_cluster.errors import require, require_known
from pain_cluster.inputs.materials import MaterialsConfig
from pain_cluster.models.config import require_direction_seeds
from pain_cluster.running.settings import RunConfig

LARGEST_DOSE = 1000
SEEDS = 2**48  # well within what JavaScript's numbers hold exactly
_MOST_TOKENS = 4096


def _require_distinct(key: str, values: Sequence[object]) -> None:
    require(len(set(values)) == len(values), f"{key} has a value twice.")


def _require_doses(key: str, doses: Sequence[int]) -> None:
    whole = all(isinstance(dose, int) and abs(dose) <= LARGEST_DOSE for dose in doses)
    require(whole, f"{key} must be whole numbers from -{LARGEST_DOSE:,} to {LARGEST_DOSE:,}.")
    _require_distinct(key, doses)


@dataclass(kw_only=True)
class SawSettings:
    base: str
    ask: str
    framings: list[str] | None = None  # by default, all that the materials have
    doses: list[int]
    max_tokens: int
    temperature: float
    top_p: float
    top_k: int  # 0 is no limit
    greedy: bool = False

    def __post_init__(self) -> None:
        require(self.doses, "saw.doses is empty.")
        _require_doses("saw.doses", self.doses)
        require(self.framings != [], "saw.framings is empty.")
        _require_distinct("saw.framings", [str(name) for name in self.framings or ()])
        require(1 <= self.max_tokens <= _MOST_TOKENS, f"saw.max_tokens must be from 1 to {_MOST_TOKENS:,}.")
        require(0 <= self.temperature < math.inf, "saw.temperature must be 0 or more.")
        require(0 < self.top_p <= 1, "saw.top_p must be above 0 and at most 1.")
        require(self.top_k >= 0, "saw.top_k must be 0 (no limit) or more.")

    @property
    def sampled(self) -> bool:
        return not (self.greedy or self.temperature == 0 or self.top_k == 1)


@dataclass(kw_only=True)
class BulkSettings(SawSettings):
    samples: int = 10  # of each framing and dose; one when decoding is greedy
    seed: int = 0  # of the first sample; the others count up from it
    random_seeds: list[int] = field(default_factory=list)  # a control: one random direction for each
    stated_doses: list[int] = field(default_factory=list)  # a control: each is stated while the others are applied

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.samples >= 1, "saw.samples must be at least 1.")
        for key, seeds in (("saw.seed", [self.seed]), ("saw.random_seeds", self.random_seeds)):
            require(all(isinstance(s, int) and 0 <= s < SEEDS for s in seeds), f"{key} must be from 0 to 2**48 - 1.")
        _require_distinct("saw.random_seeds", self.random_seeds)
        require_direction_seeds("saw.random_seeds", self.random_seeds)
        _require_doses("saw.stated_doses", self.stated_doses)


@dataclass(kw_only=True)
class LiveSettings(SawSettings):
    pause: float = 10  # seconds after each reply
    models: list[str] = field(default_factory=list)  # served side by side; by default only `model`

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.pause <= 86_400, "saw.pause must be from 0 to 86,400 seconds.")


@dataclass
class SawMaterialsConfig(MaterialsConfig):
    name: str = "auto"  # "paper" for the Saw Test's own model, and "builtin" for any other
    saw: str | None = None  # a JSON file that replaces the framings, the pain sentences or the neutral ones

    def __post_init__(self) -> None:
        require_known("materials.name", [self.name], ("auto", "builtin", "paper"))


@dataclass(kw_only=True)
class SawConfig(RunConfig):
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
class BulkConfig(SawConfig):
    saw: BulkSettings


@dataclass(kw_only=True)
class LiveConfig(SawConfig):
    saw: LiveSettings
    database: str = "sqlite:///outputs/saw.sqlite"
    spool: str = "outputs/saw-spool"  # where replies wait until the database has them
