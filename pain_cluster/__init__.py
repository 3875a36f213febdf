"""Activation-steering experiments on language models.

In a notebook, `load` gives the tests of some runs and `tables` gives their statistics.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the functions import what they need, so that importing the package is instant
    import polars as pl

    from pain_cluster.buttons.analysis.sources import Paths

__all__ = ["load", "tables"]


def load(runs: Paths) -> pl.DataFrame:
    """One row a test, from run folders and logs: the columns of `results.parquet`, after a `study` column.

    Tests share a study only if their settings are the same. What was pooled or dropped is given as warnings.
    """
    from pain_cluster.buttons.analysis.report import Report

    return Report.of(runs).warned().tests()


def tables(runs: Paths) -> dict[str, pl.DataFrame]:
    """The tables that `jobs.report` writes as CSV, by name."""
    from pain_cluster.buttons.analysis.report import Report

    return Report.of(runs).warned().tables()
