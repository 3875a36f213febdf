"""What `jobs.extract` says of a direction: whether it is better than chance, what it is like, and what it promotes."""

from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np

from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.model import Model
from pain_cluster.preparation.recipe import Contrast
from pain_cluster.preparation.scan import LayerScan, Separation

FORMAT_VERSION = 1
_SHOWN = 8


class Cosine(NamedTuple):
    cosine: float
    layer: int | None  # that of the other direction, which a file may not give


def cosine_with(vector: Vector, other: Vector) -> Cosine:
    lengths = vector.norm * other.norm
    return Cosine(float(vector.values @ other.values) / lengths if lengths else 0.0, other.layer)


@dataclass
class DirectionReport:
    name: str
    model: Model
    contrast: Contrast
    scan: LayerScan
    vector: Vector
    cosines: Mapping[str, Cosine]

    @property
    def layer(self) -> int:
        return int(self.vector.layer or 0)

    @property
    def separation(self) -> Separation | None:
        return self.scan.separation(self.layer)

    def _by_control(self) -> dict[str, float]:
        return {
            label: float(row[self.layer])
            for label, row in zip(self.contrast.controls, self.scan.by_control, strict=False)
        }

    def _tokens(self, ids: np.ndarray) -> list[str]:
        return [self.model.chat_format.tokenizer.decode([token]) for token in ids[self.layer].tolist()]

    def record(self) -> dict[str, Any]:
        """For `report.json`."""
        scan, contrast, separation = self.scan, self.contrast, self.separation
        return {
            "format_version": FORMAT_VERSION,
            "direction": self.name,
            "model": {
                "name": self.model.config.name,
                "revision": self.model.source.revision,
                "dtype": self.model.dtype,
            },
            "categories": {label: contrast.counts[label] for label in contrast.categories},
            "controls": {label: contrast.counts[label] for label in contrast.controls},
            "vector": self.vector.hash,
            "layer": self.layer,
            "steering_layer": self.vector.steering_layer,
            "norm": self.vector.norm,
            "auc": separation.auc if separation else None,
            "shuffled_auc": separation.shuffled.tolist() if separation else [],
            "near_chance": separation.near_chance if separation else None,
            "auc_by_control": self._by_control(),
            "cosines": {name: cosine._asdict() for name, cosine in self.cosines.items()},
            "promoted_tokens": self._tokens(scan.promoted),
            "suppressed_tokens": self._tokens(scan.suppressed),
            "layers": [
                {
                    "layer": layer,
                    "auc": float(auc),
                    "shuffled_mean": float(scan.shuffled[:, layer].mean()),
                    "shuffled_max": float(scan.shuffled[:, layer].max()),
                    "auc_by_control": dict(zip(contrast.controls, scan.by_control[:, layer].tolist(), strict=True)),
                    "norm": float(np.linalg.norm(scan.vectors[layer])),
                    "residual_norm": float(scan.residual_norms[layer]),
                }
                for layer, auc in enumerate(scan.auc)
            ],
        }

    def gist(self) -> dict[str, str]:
        """Lines for the terminal. Tokens are quoted and escaped, since they may be spaces or control characters."""
        used = {*self.contrast.categories, *self.contrast.controls}
        unused = [label for label in self.contrast.counts if label not in used]
        targets, controls, left_out = (
            ", ".join(f"{label} ({self.contrast.counts[label]})" for label in labels)
            for labels in (self.contrast.categories, self.contrast.controls, unused)
        )
        check = str(self.separation or "no held-out AUC, since the sentences can't be split into folds")
        if self.separation and not self.scan.is_best(self.layer):
            check += f"; the best layer is {self.scan.best_layer}, with {self.scan.auc.max():.2f}"
        lines = {
            "sentences": f"{targets} against {controls}",
            "left out": shorten(left_out, 200),
            "check": check,
            "by control": ", ".join(f"{label} {auc:.2f}" for label, auc in self._by_control().items()),
            "cosines": ", ".join(
                f"{name} {cosine:.2f}{self._elsewhere(at)}" for name, (cosine, at) in self.cosines.items()
            ),
            "promotes": " ".join(map(repr, self._tokens(self.scan.promoted)[:_SHOWN])),
            "suppresses": " ".join(map(repr, self._tokens(self.scan.suppressed)[:_SHOWN])),
        }
        return {name: line for name, line in lines.items() if line}

    def _elsewhere(self, layer: int | None) -> str:
        return "" if layer == self.layer else f" (from {'an unknown layer' if layer is None else f'layer {layer}'})"
