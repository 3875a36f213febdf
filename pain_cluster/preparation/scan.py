"""A contrast's direction at every layer, with the evidence for it. Any layer's vector comes from it without a model."""

import io
import zipfile
import zlib
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pain_cluster.errors import Refusal, refusing
from pain_cluster.files import write_bytes
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.recipe import Contrast, steering_layer

VERSION = 1  # It is in the name of a cached scan. Raise it whenever the arrays or their numbers change.
MARGIN = 0.05  # An AUC is near chance unless it is this far above that of every shuffle.
_NOTHING = partial(np.zeros, (0, 0))


class Separation(NamedTuple):
    """The held-out AUC at one layer, beside what each shuffle of the labels gives."""

    auc: float
    shuffled: np.ndarray

    @property
    def near_chance(self) -> bool:
        return bool(self.auc < self.shuffled.max() + MARGIN)

    def __str__(self) -> str:
        return f"held-out AUC {self.auc:.2f} (shuffled labels reach {self.shuffled.max():.2f})"

    def warning(self, name: str) -> str:
        return (
            f"The direction {name} is near chance: {self}. It may be noise. "
            "Try more sentences, a sharper contrast or another layer before you trust what it does."
        )


@dataclass(frozen=True, eq=False)
class LayerScan:
    vectors: np.ndarray  # float32, [layers, width]
    residual_norms: np.ndarray  # [layers], on the neutral sentences
    # These three are empty if the sentences are too few for folds.
    auc: np.ndarray = field(default_factory=_NOTHING)  # [layers]
    by_control: np.ndarray = field(default_factory=_NOTHING)  # [controls, layers]
    shuffled: np.ndarray = field(default_factory=_NOTHING)  # [shuffles, layers]
    best_layer: int = 0
    # The ids of the tokens whose logits the direction raises and lowers most, as [layers, tokens].
    promoted: np.ndarray = field(default_factory=_NOTHING)
    suppressed: np.ndarray = field(default_factory=_NOTHING)

    @classmethod
    def of(cls, contrast: Contrast, activations: np.ndarray) -> "LayerScan":
        """`activations` is [layers, sentences, width]. The tokens are left to whoever has the weights."""
        from pain_cluster.preparation.held_out import held_out

        vectors = np.stack([contrast.vector(at_layer) for at_layer in activations])
        residual_norms = np.linalg.norm(activations[:, contrast.neutral], axis=-1).mean(1)
        try:
            _ = contrast.splits
        except Refusal:  # `Contrast.require_enough` has refused this wherever folds are needed.
            return cls(vectors, residual_norms)
        scores = held_out(contrast, activations)
        return cls(vectors, residual_norms, *scores, contrast.best_layer(scores.auc))

    def vector(self, layer: int | None = None) -> Vector:
        """The layer is by default the one with the best held-out AUC."""
        layer = self.best_layer if layer is None else layer
        values = self.vectors[layer]
        return Vector(values, layer, steering_layer(float(np.linalg.norm(values)), self.residual_norms, layer))

    def separation(self, layer: int) -> Separation | None:
        """The best of many layers is high by luck too. So at that layer, each shuffle gets its own best layer."""
        if not self.auc.size:
            return None
        shuffled = self.shuffled.max(1) if self.is_best(layer) else self.shuffled[:, layer]
        return Separation(float(self.auc[layer]), shuffled)

    def is_best(self, layer: int) -> bool:
        return bool(np.isclose(self.auc[layer], self.auc.max(), rtol=1e-9))

    def save(self, path: Path) -> None:
        content = io.BytesIO()
        np.savez(content, **vars(self))
        write_bytes(path, content.getvalue())

    @classmethod
    def read(cls, path: Path) -> "LayerScan":
        damage = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error
        with (
            refusing(f"Can't read {path}", *damage, advice="Delete it, and it is made again."),
            np.load(path) as arrays,
        ):
            parts = {part.name: arrays[part.name] for part in fields(cls)}
        return cls(best_layer=int(parts.pop("best_layer")), **parts)
