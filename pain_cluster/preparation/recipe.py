"""Which sentences a direction sets apart, the folds that test it, and the formulas for it and its steering layer."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash
from pain_cluster.inputs.parts import (
    CONTROL_CATEGORIES,
    FIRST_PERSON,
    NEUTRAL_CATEGORY,
    PAIN_CATEGORIES,
    PAPER_CATEGORIES,
    Sentence,
    plain_label,
)

FOLDS = 5
_DEPTH_FRACTIONS = (0.15, 0.3, 0.4, 0.5, 0.6, 0.75, 0.9)
_NORM_RATIO = 0.6
_MOST_LISTED = 20


def nuisance_count(variances: np.ndarray) -> int:
    """The fewest principal components, from the largest down, that hold half of the variance."""
    total = np.cumsum(variances)
    return int(np.searchsorted(total, total[-1] / 2)) + 1


def contrast_vector(targets: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """mean(targets) − mean(controls), less the controls' largest principal components."""
    targets, controls = targets.astype(np.float64), controls.astype(np.float64)
    difference = targets.mean(0) - controls.mean(0)
    _, singular, components = np.linalg.svd(controls - controls.mean(0), full_matrices=False)
    nuisance = components[: nuisance_count(singular**2)]
    return (difference - nuisance.T @ (nuisance @ difference)).astype(np.float32)


def steering_layer(vector_norm: float, residual_norms: np.ndarray, extraction_layer: int) -> int:
    depth = len(residual_norms)
    candidates = sorted({*(int(depth * fraction) for fraction in _DEPTH_FRACTIONS), extraction_layer, depth - 1})
    return min(candidates, key=lambda layer: abs(vector_norm / residual_norms[layer] - _NORM_RATIO))


class Split(NamedTuple):
    """The targets and controls of one dataset. Each fold is held out in turn."""

    rows: np.ndarray  # places among the sentences
    fold: np.ndarray  # of each row


class Contrast:
    """Sentences with the labels `categories`, against those with the labels `controls`.

    By default the controls are the paper's if the labels are, and otherwise all the other sentences.
    `source` is what messages call the sentences' file.
    """

    def __init__(
        self,
        sentences: Sequence[Sentence],
        categories: Collection[str],
        controls: Collection[str] | None = None,
        source: str = "The file of sentences",
    ) -> None:
        self.sentences, self.source = sentences, source
        self.dataset, self.category, self.set = map(np.array, zip(*(each[:3] for each in sentences), strict=True))
        if all(name.isdecimal() for name in self.set):
            self.set = self.set.astype(int)  # the folds depend on the sets' order
        self.first_person = self.dataset == FIRST_PERSON
        self.counts = Counter(self.category[self.first_person].tolist())
        self.has_sets = bool(sentences[0].set)
        self.as_in_paper = not controls and set(self.category) <= set(PAPER_CATEGORIES)
        require(categories, "A direction needs a file, or categories to extract it from.")
        self.categories = self._spelled(categories)
        self.controls = sorted(set(self._spelled(controls) if controls else self._other_labels()))
        both = set(self.categories) & set(self.controls)
        require(not both, f"{_listed(both)} can't be among both the categories and the controls.")
        self.target, self.control = np.isin(self.category, self.categories), np.isin(self.category, self.controls)
        enough = self.control[self.first_person].sum() > 1
        require(enough, f"{source} has fewer than two controls. {self._labels_held()} Name some in controls.")
        # The steering layer is chosen by the size of the residual stream on these.
        self.neutral = self.first_person & (self.category == NEUTRAL_CATEGORY if self.as_in_paper else self.control)
        require(
            self.neutral.any(), f"{source} has no neutral category {NEUTRAL_CATEGORY}. Add it, or name the controls."
        )

    def _labels_held(self) -> str:
        return f"Its labels are {_listed(self.counts)}."

    def _spelled(self, names: Collection[str]) -> list[str]:
        spelling = {plain_label(label): label for label in self.counts}
        for name in names:
            advice = " To use them, name them in categories, for jobs.extract or for one of design.directions."
            require(
                plain_label(name) in spelling,
                f"{self.source} has no category {name}. {self._labels_held()}"
                + advice * (tuple(names) == PAIN_CATEGORIES and not set(self.counts) & set(names)),
            )
        return [spelling[plain_label(name)] for name in names]

    def _other_labels(self) -> list[str]:
        """A misspelt label must not become a control unnoticed."""
        others = [label for label in dict.fromkeys(self.category.tolist()) if label not in self.categories]
        if self.as_in_paper:
            return [label for label in others if label in CONTROL_CATEGORIES]
        if set(PAIN_CATEGORIES) & set(self.counts) and (ours := set(self.category.tolist()) - set(PAPER_CATEGORIES)):
            raise Refusal(
                f"{self.source} has {_listed(ours)} beside the paper's categories, so its controls are unclear. "
                "Mend the label if it is misspelt. Otherwise name the controls, or give those sentences their own file."
            )
        for label in others:
            require(
                self.counts[label] >= FOLDS,
                f"{self.source} has only {self.counts[label]} sentence(s) labelled {label!r}, which would be a "
                f"control. Mend the label if it is misspelt. Otherwise give it {FOLDS}, or name the controls.",
            )
        return others

    def key(self, layer: int | str | None) -> list[object]:
        """All that the vector depends on besides the model. The first release knew only the paper's controls."""
        return [self.sentences, sorted(self.categories), layer, *([] if self.as_in_paper else [self.controls])]

    @property
    def texts(self) -> list[str]:
        return [sentence.prompt for sentence in self.sentences]

    def vector(self, activations: np.ndarray) -> np.ndarray:
        """`activations` is [sentences, width], at one layer."""
        return contrast_vector(
            activations[self.first_person & self.target], activations[self.first_person & self.control]
        )

    def best_layer(self, auc: np.ndarray) -> int:
        """Among equals the paper takes the first. Easy sentences score 1 almost anywhere, so others get the midmost."""
        if self.as_in_paper:
            return int(np.argmax(auc))
        return int(min(np.flatnonzero(np.isclose(auc, auc.max(), rtol=1e-9)), key=lambda at: abs(at - len(auc) // 2)))

    def require_enough(self, layer: int | None) -> None:
        """The paper's layout needs no folds at a given layer, as in the first release."""
        if layer is None or not (self.as_in_paper and self.has_sets):
            _ = self.splits

    @cached_property
    def splits(self) -> list[Split]:
        split = self._split_by_set if self.has_sets else self._split_by_label
        used = self.target | self.control
        return [split(np.flatnonzero(used & (self.dataset == name)), name) for name in np.unique(self.dataset)]

    def _split_by_set(self, rows: np.ndarray, dataset: str) -> Split:
        from sklearn.model_selection import KFold

        where, sets, fold = self._where(dataset), np.unique(self.set[rows]), np.zeros(len(rows), int)
        require(len(sets) >= FOLDS, f"{where} has {len(sets)} sets of sentences; held-out AUC needs {FOLDS}.")
        for number, (_, chosen) in enumerate(KFold(FOLDS, shuffle=True, random_state=42).split(sets)):
            held = np.isin(self.set[rows], sets[chosen])
            require(
                len(set(self.target[rows[held]])) == 2,
                f"{where}: every set needs both targets and controls, and set {sets[chosen[0]]} lacks one kind.",
            )
            fold[held] = number
        return Split(rows, fold)

    def _split_by_label(self, rows: np.ndarray, dataset: str) -> Split:
        """Each label is dealt evenly to the folds, in an order that comes from the texts and not from the file's rows.

        A repeated sentence counts once, since a copy among the training sentences would give its label away.
        """
        first: dict[str, int] = {}
        for row in rows:
            text = " ".join(self.sentences[row].prompt.split()).casefold()
            require(
                self.target[first.setdefault(text, row)] == self.target[row],
                f"{self._where(dataset)} has {self.sentences[row].prompt[:60]!r} as both a target and a control.",
            )
        order = sorted(
            first, key=lambda text: (self.target[first[text]], self.category[first[text]], content_hash(text))
        )
        rows = np.array([first[text] for text in order], int)
        for labels, chosen in ((self.categories, self.target), (self.controls, self.control)):
            require(
                (count := chosen[rows].sum()) >= FOLDS,
                f"{self._where(dataset)} has {count} different sentence(s) labelled {_listed(labels)}. "
                f"Held-out AUC needs {FOLDS} on each side, and about 20 to tell a direction from chance.",
            )
        return Split(rows, np.arange(len(rows)) % FOLDS)

    def _where(self, dataset: str) -> str:
        return self.source if self.first_person.all() else f"{self.source}, in {dataset},"


def _listed(labels: Collection[str]) -> str:
    return ", ".join(label[:40] for label in sorted(labels)[:_MOST_LISTED]) + ", ..." * (len(labels) > _MOST_LISTED)
