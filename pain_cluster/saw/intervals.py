"""The interval of a share of independent replies."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

TAIL = 0.025


def exact_interval(pressed: ArrayLike, others: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The ends of Clopper and Pearson's 95% interval for `pressed / (pressed + others)`."""
    hits, misses = np.asarray(pressed, float), np.asarray(others, float)
    low = np.where(hits > 0, betaincinv(hits, misses + 1, TAIL), 0)
    return low, np.where(misses > 0, betaincinv(hits + 1, misses, 1 - TAIL), 1)
