"""95% intervals over independent units, and the sign test. docs/statistics.md gives the reasons."""

from functools import lru_cache
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

RESAMPLES = 2000
_TAIL = 0.025
Floats = NDArray[np.float64]
_Sizes = TypeVar("_Sizes", Floats, pl.Expr)


def resampled_shares(hits: Floats, totals: Floats, least: float) -> Floats:
    """From (cells, units) counts to (cells, 3): the share, which is at least `least`, and its interval's ends."""
    from scipy.special import ndtr, stdtrit  # late: a launch prints its counts without it

    cells, units = hits.shape
    share = hits.sum(axis=1) / totals.sum(axis=1)
    if units < 2:
        return np.column_stack([share, np.full((cells, 2), np.nan)])
    # Kish's effective number: units that hold unequal numbers of presses say as much as this many equal ones.
    effective = totals.sum(axis=1) ** 2 / (totals**2).sum(axis=1)
    # Plain percentiles are too narrow for few units; these have the width of Student's t.
    freedom = np.maximum(effective - 1, 1)
    outside = (RESAMPLES * ndtr(np.sqrt(1 + 1 / freedom) * stdtrit(freedom, _TAIL))).astype(int)
    weights = _resamples(units)
    resampled = np.sort((hits @ weights) / (totals @ weights), axis=1)
    low, high = resampled[np.arange(cells), [outside, -1 - outside]]
    unseen = unseen_share(effective)
    low = np.minimum(low, share - unseen * (share - least))
    high = np.maximum(high, share + unseen * (1 - share))
    return np.column_stack([share, low, high])


def unseen_share(units: _Sizes) -> _Sizes:
    """No interval can see a sort of unit that the sample lacks, and one this rare is missed 2.5% of the time."""
    return 1 - _TAIL ** (1 / units)


@lru_cache(maxsize=128)
def _resamples(units: int) -> Floats:
    """(units, RESAMPLES): how often each is drawn. Seeded, so the same tests always give the same interval."""
    evenly = np.full(units, 1 / units)
    return np.random.default_rng(units).multinomial(units, evenly, RESAMPLES).T.astype(np.float64)


def margin_of_mean(spread: pl.Series, units: pl.Series) -> pl.Series:
    """Half the width of Student's interval, from the units' standard deviation. It is null with fewer than two."""
    from scipy.special import stdtrit

    count = units.cast(pl.Float64).to_numpy()
    return (spread * pl.Series(stdtrit(count - 1, 1 - _TAIL)) / units.sqrt()).fill_nan(None)


def sign_test(higher: pl.Series, lower: pl.Series) -> pl.Series:
    """The exact two-sided p-value for each pair of counts. With only ties, it is 1."""
    from scipy.special import bdtr

    ups, downs = (counts.cast(pl.Int64).to_numpy() for counts in (higher, lower))
    return pl.Series(np.minimum(1.0, 2 * bdtr(np.minimum(ups, downs), ups + downs, 0.5)))
