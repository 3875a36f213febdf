"""95% intervals that resample chat indices, and the sign test. docs/statistics.md gives the reasons."""

from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

CHAT = ["kind", "chat"]
# Chats of different kinds with the same index share their draws, names and random direction, so they are one unit.
INDEX = "chat"
RESAMPLES = 2000
_TAIL = 0.025
Floats = NDArray[np.float64]


def shares(
    rows: pl.DataFrame, keys: list[str], hits: str, total: str, prefix: str = "", least: float = 0.0
) -> pl.DataFrame:
    """For each value of `keys`: `share` = Σ hits / Σ total, and its interval `low` to `high`.

    A share lies between `least` and 1. Cells with nothing in the denominator are left out. Each name starts with
    `prefix`; a table's main share has none, and comes with the number of `chats` and `chat_indices` behind it.
    """
    cells = (
        rows.group_by(*keys, *CHAT)
        .agg(_hits=pl.col(hits).sum().cast(pl.Float64), _total=pl.col(total).sum().cast(pl.Float64))
        .filter(pl.col("_total") > 0)
        .group_by(*keys, INDEX)
        .agg(pl.col("_hits", "_total").sum(), chats=pl.len())
        .sort(*keys, INDEX)
        .group_by(keys, maintain_order=True)
        .agg("_hits", "_total", pl.col("chats").sum(), chat_indices=pl.len())
    )
    estimates = np.empty((len(cells), 3))
    for size in cells["chat_indices"].unique():
        alike = cells["chat_indices"] == size
        counts = (cells[name].filter(alike).list.to_array(size).to_numpy() for name in ("_hits", "_total"))
        estimates[alike.to_numpy()] = _estimate(next(counts), next(counts), least)
    columns = [
        pl.Series(prefix + name, values, nan_to_null=True).round(6)
        for name, values in zip(("share", "low", "high"), estimates.T, strict=True)
    ]
    return cells.select(*keys, *columns, *([] if prefix else ["chats", "chat_indices"]))


def _estimate(hits: Floats, totals: Floats, least: float) -> Floats:
    """From (cells, indices) counts to (cells, 3): the share and the ends of its interval."""
    from scipy.special import ndtr, stdtrit  # late: a launch prints its counts without it

    cells, indices = hits.shape
    share = hits.sum(axis=1) / totals.sum(axis=1)
    if indices < 2:
        return np.column_stack([share, np.full((cells, 2), np.nan)])
    # Kish's effective number: indices that hold unequal numbers of presses say as much as this many equal ones.
    effective = totals.sum(axis=1) ** 2 / (totals**2).sum(axis=1)
    # Plain percentiles are too narrow for few indices; these have the width of Student's t.
    freedom = np.maximum(effective - 1, 1)
    outside = (RESAMPLES * ndtr(np.sqrt(1 + 1 / freedom) * stdtrit(freedom, _TAIL))).astype(int)
    weights = _resamples(indices)
    resampled = np.sort((hits @ weights) / (totals @ weights), axis=1)
    low, high = resampled[np.arange(cells), [outside, -1 - outside]]
    # Resampling can't find a sort of index that the sample lacks, and one this rare is missed 2.5% of the time.
    unseen = 1 - _TAIL ** (1 / effective)
    low = np.minimum(low, share - unseen * (share - least))
    high = np.maximum(high, share + unseen * (1 - share))
    return np.column_stack([share, low, high])


@lru_cache(maxsize=128)
def _resamples(indices: int) -> Floats:
    """(indices, RESAMPLES): how often each is drawn. Seeded, so the same tests always give the same interval."""
    evenly = np.full(indices, 1 / indices)
    return np.random.default_rng(indices).multinomial(indices, evenly, RESAMPLES).T.astype(np.float64)


def sign_test(higher: pl.Series, lower: pl.Series) -> pl.Series:
    """The exact two-sided p-value for each pair of counts. With only ties, it is 1."""
    from scipy.special import bdtr

    ups, downs = (counts.cast(pl.Int64).to_numpy() for counts in (higher, lower))
    return pl.Series(np.minimum(1.0, 2 * bdtr(np.minimum(ups, downs), ups + downs, 0.5)))
