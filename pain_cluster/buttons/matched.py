"""The file that `design.matched` names: a multiplier for each direction, and what it was measured with."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pain_cluster import records
from pain_cluster.errors import Refusal, refusing, require

MATCHED_VERSION = 1


@dataclass
class _Content:
    strength: float
    multipliers: dict[str, float]
    model: dict[str, Any]
    vectors: dict[str, str] = field(default_factory=dict)  # their hashes
    version: int = 1


@dataclass
class Matched:
    where: str  # opens each refusal
    content: _Content

    @classmethod
    def read(cls, file: str, strength: float) -> "Matched":
        with refusing("design.matched", Refusal):
            content = records.read(_Content, Path(file).expanduser())
        where = f"design.matched: {file}"
        require(content.version == MATCHED_VERSION, f"{where} was written by a later version of this program.")
        require(content.strength == strength, f"{where} is for strength {content.strength:g}, not {strength:g}.")
        return cls(where, content)

    def multiplier(self, label: str) -> float:
        require(label in self.content.multipliers, f"{self.where} has no multiplier for {label}.")
        require(math.isfinite(self.content.multipliers[label]), f"{self.where} has a value that isn't finite.")
        return self.content.multipliers[label]

    def require_model(self, identity: dict[str, Any], whole: bool = True) -> None:
        """Unless `identity` is whole, only its keys are compared."""
        theirs = {key: value for key, value in self.content.model.items() if whole or key in identity}
        require(theirs == identity, f"{self.where} was measured with other model settings.")

    def require_vector(self, label: str, vector_hash: str) -> None:
        same = self.content.vectors.get(label, vector_hash) == vector_hash
        require(same, f"{self.where} was measured with another {label} vector.")
