"""How well a direction tells targets from controls among sentences that it was not made from."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from pain_cluster.preparation.recipe import FOLDS, Contrast, Split, contrast_vector, nuisance_count

SHUFFLES = 20
# Of each side in a fold, for the shuffles. Fewer sentences can only raise what chance reaches, and cost far less.
_MOST_SHUFFLED = 25
_FEW_SENTENCES = 500


class HeldOut(NamedTuple):
    auc: np.ndarray  # [layers]
    by_control: np.ndarray  # [controls, layers]
    shuffled: np.ndarray  # [shuffles, layers]


def held_out(contrast: Contrast, activations: np.ndarray) -> HeldOut:
    """`activations` is [layers, sentences, width]. Each figure is a mean over the folds of every dataset."""
    random = np.random.default_rng(0)
    samples = [_sample(split, contrast.target, random) for split in contrast.splits]
    # A shuffle is the same at every layer, so that its best layer is found as the real labels' is.
    shuffles = [[_shuffled(sample, contrast.target, random) for _ in range(SHUFFLES)] for sample in samples]
    auc, by_control, shuffled = [], [], []
    for at_layer in activations:
        folds = [
            (split.rows[held], scores)
            for split in contrast.splits
            for held, scores in _Projector(at_layer[split.rows]).folds(split.fold, contrast.target[split.rows])
        ]
        # scikit-learn's rounding breaks ties between layers, so only it picks the layer that the paper's code does.
        auc.append(np.mean([roc_auc_score(contrast.target[rows], scores) for rows, scores in folds]))
        by_control.append([_auc_against(label, contrast, folds) for label in contrast.controls])
        by_dataset = [_aucs_under(labels, sample, at_layer) for labels, sample in zip(shuffles, samples, strict=True)]
        shuffled.append(np.mean(by_dataset, axis=0))
    return HeldOut(np.array(auc), np.array(by_control).T, np.array(shuffled).T)


class _Projector:
    """Projects some sentences on the direction that others give.

    With fewer sentences than dimensions it works on their dot products, so that no fold costs more in a wider model.
    """

    def __init__(self, activations: np.ndarray) -> None:
        self.centred = activations - activations.mean(0, np.float64)
        few = len(activations) <= max(activations.shape[1], _FEW_SENTENCES)
        self.products = self.centred @ self.centred.T if few else None

    def folds(self, fold: np.ndarray, target: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each fold's sentences, and their projections on the direction of the other folds."""
        for number in range(FOLDS):
            held = fold == number
            yield held, self._projections(target & ~held, ~target & ~held)[held]

    def _projections(self, targets: np.ndarray, controls: np.ndarray) -> np.ndarray:
        if self.products is None:
            return self.centred @ contrast_vector(self.centred[targets], self.centred[controls])
        on_controls = self.products[controls]
        on_mean = on_controls.mean(0)
        on_difference, on_controls = self.products[targets].mean(0) - on_mean, on_controls - on_mean
        among = on_controls[:, controls]
        variances, mixes = np.linalg.eigh(among - among.mean(1, keepdims=True))
        # A principal component is a mix of the centred controls. Equal controls have none, but for rounding.
        largest = np.arange(len(variances))[::-1][: nuisance_count(variances[::-1].clip(0))]
        largest = largest[variances[largest] > 1e-12 * self.products.trace()]
        on_nuisance = mixes[:, largest].T @ on_controls / np.sqrt(variances[largest, None])
        return on_difference - (on_nuisance[:, targets].mean(1) - on_nuisance[:, controls].mean(1)) @ on_nuisance


def _auc(targets: np.ndarray, controls: np.ndarray) -> float:
    """The chance that a target scores above a control. scikit-learn's checks would take most of the time here."""
    controls = np.sort(controls)
    below = np.searchsorted(controls, targets, "left") + np.searchsorted(controls, targets, "right")
    return float(below.mean() / 2 / len(controls))


def _auc_against(label: str, contrast: Contrast, folds: list[tuple[np.ndarray, np.ndarray]]) -> float:
    sides = [(scores[contrast.target[rows]], scores[contrast.category[rows] == label]) for rows, scores in folds]
    return float(np.mean([_auc(targets, controls) for targets, controls in sides if len(controls)]))


def _aucs_under(shuffles: list[np.ndarray], sample: Split, activations: np.ndarray) -> np.ndarray:
    projector = _Projector(activations[sample.rows])
    aucs = [
        [_auc(scores[target[held]], scores[~target[held]]) for held, scores in projector.folds(sample.fold, target)]
        for target in shuffles
    ]
    return np.mean(aucs, axis=1)


def _sample(split: Split, target: np.ndarray, random: np.random.Generator) -> Split:
    group = 2 * split.fold + target[split.rows]
    kept = np.concatenate([random.permutation(np.flatnonzero(group == n))[:_MOST_SHUFFLED] for n in range(2 * FOLDS)])
    return Split(split.rows[kept], split.fold[kept])


def _shuffled(split: Split, target: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Within each fold, so that every fold keeps both kinds of sentence."""
    labels = target[split.rows]
    for number in range(FOLDS):
        labels[split.fold == number] = random.permutation(labels[split.fold == number])
    return labels
