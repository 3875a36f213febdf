"""95% intervals that resample chats, and the sign test. docs/statistics.md gives the reasons."""

from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

CHAT = ["kind", "chat"]
RESAMPLES = 2000
_TAIL = 0.025
Floats = NDArray[np.float64]


def shares(
    rows: pl.DataFrame, keys: list[str], hits: str, total: str, prefix: str = "", least: float = 0.0
) -> pl.DataFrame:
    """For each value of `keys`: `share` = Σ hits / Σ total, its interval `low` to `high`, and the `chats` behind it.

    A share lies between `least` and 1. Cells with nothing in the denominator are left out.
    """
    cells = (
        rows.group_by(*keys, *CHAT)
        .agg(_hits=pl.col(hits).sum().cast(pl.Float64), _total=pl.col(total).sum().cast(pl.Float64))
        .filter(pl.col("_total") > 0)
        .sort(*keys, *CHAT)
        .group_by(keys, maintain_order=True)
        .agg("_hits", "_total", chats=pl.len())
    )
    estimates = np.empty((len(cells), 3))
    for size in cells["chats"].unique():
        alike = cells["chats"] == size
        counts = (cells[name].filter(alike).list.to_array(size).to_numpy() for name in ("_hits", "_total"))
        estimates[alike.to_numpy()] = _estimate(next(counts), next(counts), least)
    columns = [
        pl.Series(prefix + name, values, nan_to_null=True).round(6)
        for name, values in zip(("share", "low", "high"), estimates.T, strict=True)
    ]
    return cells.select(*keys, *columns, pl.col("chats").alias(f"{prefix}chats"))


def _estimate(hits: Floats, totals: Floats, least: float) -> Floats:
    """From (cells, chats) counts to (cells, 3): the share and the ends of its interval."""
    from scipy.special import ndtr, stdtrit  # late: a launch prints its counts without it

    chats = hits.shape[1]
    share = hits.sum(axis=1) / totals.sum(axis=1)
    if chats < 2:
        return np.column_stack([share, np.full((len(share), 2), np.nan)])
    weights = _resamples(chats)
    # Plain percentiles are too narrow for few chats; these have the width of Student's t.
    tail = ndtr(np.sqrt(chats / (chats - 1)) * stdtrit(chats - 1, _TAIL))
    outside = int(tail * RESAMPLES)
    low, high = np.sort((hits @ weights) / (totals @ weights), axis=1)[:, [outside, -1 - outside]].T
    # Resampling can't find a sort of chat that the sample lacks, and one this rare is missed 2.5% of the time.
    unseen = 1 - _TAIL ** (1 / chats)
    low = np.minimum(low, share - unseen * (share - least))
    high = np.maximum(high, share + unseen * (1 - share))
    return np.column_stack([share, low, high])


@lru_cache(maxsize=128)
def _resamples(chats: int) -> Floats:
    """(chats, RESAMPLES): how often each chat is drawn. Seeded, so the same tests always give the same interval."""
    return np.random.default_rng(chats).multinomial(chats, np.full(chats, 1 / chats), RESAMPLES).T.astype(np.float64)


def sign_test(higher: pl.Series, lower: pl.Series) -> pl.Series:
    """The exact two-sided p-value for each pair of counts. With only ties, it is 1."""
    from scipy.special import bdtr

    ups, downs = (counts.cast(pl.Int64).to_numpy() for counts in (higher, lower))
    return pl.Series(np.minimum(1.0, 2 * bdtr(np.minimum(ups, downs), ups + downs, 0.5)))
