"""From last-token activations to a vector and its two layers."""

from collections.abc import Collection, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

from pain_cluster.errors import require
from pain_cluster.inputs.parts import CONTROL_CATEGORIES, FIRST_PERSON, NEUTRAL_CATEGORY, Sentence
from pain_cluster.models.vectors import Vector

FOLDS = 5
_DEPTH_FRACTIONS = (0.15, 0.3, 0.4, 0.5, 0.6, 0.75, 0.9)
_NORM_RATIO = 0.6


def contrast(targets: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """mean(targets) − mean(controls), less the fewest principal components with half of the controls' variance."""
    targets, controls = targets.astype(np.float64), controls.astype(np.float64)
    difference = targets.mean(0) - controls.mean(0)
    _, singular, components = np.linalg.svd(controls - controls.mean(0), full_matrices=False)
    variance = np.cumsum(singular**2)
    nuisance = components[: np.searchsorted(variance, variance[-1] / 2) + 1]
    return (difference - nuisance.T @ (nuisance @ difference)).astype(np.float32)


class Contrast:
    """Sentences of some categories against the remaining controls."""

    def __init__(self, sentences: Sequence[Sentence], categories: Collection[str]) -> None:
        self.dataset, self.category, self.set, _ = map(np.array, zip(*sentences, strict=True))
        if all(name.isdecimal() for name in self.set):
            self.set = self.set.astype(int)  # the folds depend on the sets' order
        self.target = np.isin(self.category, list(categories))
        self.control = np.isin(self.category, CONTROL_CATEGORIES) & ~self.target
        self.first_person = self.dataset == FIRST_PERSON
        for name in categories:
            require((self.category[self.first_person] == name).any(), f"The sentences have no category {name}.")
        require(self.control[self.first_person].sum() > 1, "The sentences have fewer than two controls.")

    def vector(self, activations: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        """`activations` is [sentences, width], at one layer."""
        among = self.first_person if among is None else among
        return contrast(activations[among & self.target], activations[among & self.control])

    def held_out_auc(self, activations: np.ndarray) -> float:
        scores = []
        for name in np.unique(self.dataset):
            inside = (self.dataset == name) & (self.target | self.control)
            sets = np.unique(self.set[inside])
            require(len(sets) >= FOLDS, f"{name} has {len(sets)} sets of sentences; picking a layer needs {FOLDS}.")
            for _, fold in KFold(FOLDS, shuffle=True, random_state=42).split(sets):
                held = inside & np.isin(self.set, sets[fold])
                require(len(set(self.target[held])) == 2, f"{name}: every set needs both kinds of sentence.")
                scores.append(
                    roc_auc_score(self.target[held], activations[held] @ self.vector(activations, inside & ~held))
                )
        return float(np.mean(scores))

    def extract(self, activations: np.ndarray, layer: int | None = None) -> Vector:
        """`activations` is [layers, sentences, width]. The layer is by default the one with the best held-out AUC."""
        if layer is None:
            layer = int(np.argmax([self.held_out_auc(at_layer) for at_layer in activations]))
        values = self.vector(activations[layer])
        neutral = self.first_person & (self.category == NEUTRAL_CATEGORY)
        require(neutral.any(), f"The sentences have no neutral category {NEUTRAL_CATEGORY}.")
        residual_norms = np.linalg.norm(activations[:, neutral], axis=-1).mean(1)
        return Vector(values, layer, steering_layer(float(np.linalg.norm(values)), residual_norms, layer))


def steering_layer(vector_norm: float, residual_norms: np.ndarray, extraction_layer: int) -> int:
    depth = len(residual_norms)
    candidates = sorted({*(int(depth * fraction) for fraction in _DEPTH_FRACTIONS), extraction_layer, depth - 1})
    return min(candidates, key=lambda layer: abs(vector_norm / residual_norms[layer] - _NORM_RATIO))
