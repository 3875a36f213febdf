"""The directions that experiments steer with and read along: the model's own, random ones, and the user's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pain_cluster.dry_run import step
from pain_cluster.errors import require
from pain_cluster.fields import Use, setting
from pain_cluster.inputs.parts import PAIN_CATEGORIES
from pain_cluster.models.config import ModelConfig
from pain_cluster.models.vectors import Vector

if TYPE_CHECKING:  # Settings are read before anything heavy is imported.
    from pain_cluster.preparation.model import Model

PAIN, RANDOM = "pain", "random"
# A direction's name, and its seed if it is a random one.
DirectionKey = tuple[str, int | None]


@dataclass
class Direction:
    """A named vector, from a file or from the contrast of some sentence categories with the other controls."""

    file: str | None = setting(None, "a vector file", path=Use.INPUT)
    categories: list[str] | None = setting(None, "or the sentence categories to extract it from")
    match_norm: bool = setting(True, "scale it to the pain vector's norm")


def require_directions(defined: Mapping[str, Direction]) -> None:
    """Refuses settings under `design.directions` that contradict each other."""
    for name, direction in defined.items():
        key = f"design.directions.{name}"
        require(name not in (PAIN, RANDOM), f"{key}: that name is taken.")
        require(bool(direction.file) != bool(direction.categories), f"{key}: give either file or categories.")


def direction_label(key: DirectionKey) -> str:
    name, seed = key
    return name if seed is None else f"{name}/{seed}"


class Directions:
    """Those that one run uses. Making it reads nothing."""

    def __init__(self, model: ModelConfig, defined: Mapping[str, Direction], keys: Iterable[DirectionKey]) -> None:
        self._model_config, self.keys = model, list(dict.fromkeys([(PAIN, None), *keys]))
        self.named = {name: defined[name] for name, _ in self.keys if name in defined}
        self.files: dict[str, Vector] = {}

    @property
    def extracts(self) -> bool:
        """Whether any vector comes from the contrast sentences."""
        return not self._model_config.vector or any(direction.categories for direction in self.named.values())

    def read(self, model: "Model") -> None:
        """All of `check` that `vectors` needs."""
        for name, direction in self.named.items():
            if direction.file:
                with step(f"the direction {name}"):
                    self.files[name] = model.read_vector(Path(direction.file).expanduser())

    def check(self, model: "Model") -> None:
        """Refuses what `vectors` would, without the weights."""
        self.read(model)
        if not self._model_config.vector:
            model.check_extraction(PAIN_CATEGORIES)
        for direction in self.named.values():
            if direction.categories:
                layer: int | None = 0  # any will do in place of one that is not known yet
                with step("the vector"):
                    layer = model.given_vector.layer if model.given_vector else layer
                model.check_extraction(direction.categories, layer)
        if self.extracts:
            model.check_cached("vectors", lambda: self.vectors(model))

    def vectors(self, model: "Model") -> dict[DirectionKey, Vector]:
        """The pain vector comes first."""
        return {key: self.vector(model, key) for key in self.keys}

    def vector(self, model: "Model", key: DirectionKey) -> Vector:
        name, seed = key
        if name == PAIN:
            return model.vector
        if seed is not None:
            return model.vector.random_like(seed)
        direction = self.named[name]
        vector = self.files.get(name) or model.extracted(direction.categories or (), model.vector.layer)
        return vector.scaled_like(model.vector) if direction.match_norm else vector

    def summary(self) -> dict[str, str]:
        """Lines for the plan, from the settings alone."""
        return {}
