"""Shares with 95% intervals, whose unit is the chat index."""

import numpy as np
import polars as pl

from pain_cluster.stats.intervals import resampled_shares

CHAT = ["kind", "chat"]
# Chats of different kinds with the same index share their draws, names and random direction, so they are one unit.
INDEX = "chat"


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
        estimates[alike.to_numpy()] = resampled_shares(next(counts), next(counts), least)
    columns = [
        pl.Series(prefix + name, values, nan_to_null=True).round(6)
        for name, values in zip(("share", "low", "high"), estimates.T, strict=True)
    ]
    return cells.select(*keys, *columns, *([] if prefix else ["chats", "chat_indices"]))
