"""The interval of a share of independent replies, and the test of a difference between two."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, gammaln, softmax

TAIL = 0.025


def exact_interval(pressed: ArrayLike, others: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The ends of Clopper and Pearson's 95% interval for `pressed / (pressed + others)`."""
    hits, misses = np.asarray(pressed, float), np.asarray(others, float)
    low = np.where(hits > 0, betaincinv(hits, misses + 1, TAIL), 0)
    return low, np.where(misses > 0, betaincinv(hits + 1, misses, 1 - TAIL), 1)


class Choices(NamedTuple):
    pressed: int
    not_pressed: int


class ExactTest(NamedTuple):
    excess: float  # the first side's presses, less what it would have if the sides were alike
    p: float


def compared(strata: Iterable[tuple[Choices, Choices]]) -> ExactTest:
    """Fisher's exact test, where the two sides are compared only within each stratum, such as a dose.

    If the sides are alike, a stratum's presses fall among its replies at random. The first side's total is then a sum
    of hypergeometric counts, and `p` is twice its smaller tail.
    """
    chances, least, observed = np.ones(1), 0, 0
    for ours, theirs in strata:
        presses, own, other = ours.pressed + theirs.pressed, sum(ours), sum(theirs)
        k = np.arange(max(presses - other, 0), min(presses, own) + 1)
        each = softmax(-gammaln(np.array([k, own - k, presses - k, other - presses + k]) + 1).sum(0))
        likely = each > 1e-30  # The rest would only slow a large archive down.
        chances = np.convolve(chances, each[likely])
        least, observed = least + k[likely][0], observed + ours.pressed
    totals = least + np.arange(len(chances))
    tail = min(chances[totals <= observed].sum(), chances[totals >= observed].sum())
    return ExactTest(float(observed - totals @ chances), float(min(2 * tail, 1)))
