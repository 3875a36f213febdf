"""Activation-steering experiments on language models.

In a notebook, `SteeredModel` generates and reads under `Add`, `Ablate` and `Cap`, and `load_vector` reads a direction.
`load` gives the tests of some runs and `tables` gives their statistics. For the games, those are `load_matches` and
`game_tables`.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the functions import what they need, so that importing the package is instant
    import polars as pl

    from pain_cluster.engines.interventions import Ablate, Add, Cap
    from pain_cluster.errors import Refusal
    from pain_cluster.library.steered_model import SteeredModel
    from pain_cluster.models.vectors import load_vector
    from pain_cluster.web.runs import Paths

__all__ = [
    "Ablate",
    "Add",
    "Cap",
    "Refusal",
    "SteeredModel",
    "game_tables",
    "load",
    "load_matches",
    "load_vector",
    "tables",
]
_MODULES = {
    **dict.fromkeys(["Ablate", "Add", "Cap"], "engines.interventions"),
    "Refusal": "errors",
    "SteeredModel": "library.steered_model",
    "load_vector": "models.vectors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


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


def load_matches(runs: Paths) -> pl.DataFrame:
    """One row a match, from run folders of the games: the columns of `results.parquet`, after a `study` column.

    Matches share a study only if their settings are the same. What was pooled or dropped is given as warnings.
    """
    from pain_cluster.games.analysis.report import GamesReport

    return GamesReport.of(runs).warned().matches()


def game_tables(runs: Paths) -> dict[str, pl.DataFrame]:
    """The tables that `jobs.games` writes as CSV, by name: `figures`, `differences`, `directions` and `matches`."""
    from pain_cluster.games.analysis.report import GamesReport

    return GamesReport.of(runs, messages=False).warned().tables()
