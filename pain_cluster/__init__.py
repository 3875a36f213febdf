"""Activation-steering experiments on language models.

In a notebook, `SteeredModel` generates and reads under `Add`, `Ablate` and `Cap`, and `load_vector` reads a direction.
`load` gives the tests of some runs, `turns` gives their turns, and `tables` gives their statistics. `contrasts`,
`study_contrasts` and `chats_needed` each give one of those tables. For the games, there are `load_matches` and
`game_tables`.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the functions import what they need, so that importing the package is instant
    from collections.abc import Sequence

    import polars as pl

    from pain_cluster.buttons.analysis.report import Report
    from pain_cluster.engines.interventions import Ablate, Add, Cap
    from pain_cluster.errors import Refusal
    from pain_cluster.library.steered_model import SteeredModel
    from pain_cluster.models.vectors import load_vector
    from pain_cluster.web.runs import Paths

    Names = str | Sequence[str] | None

__all__ = [
    "Ablate",
    "Add",
    "Cap",
    "Refusal",
    "SteeredModel",
    "chats_needed",
    "contrasts",
    "game_tables",
    "load",
    "load_matches",
    "load_vector",
    "study_contrasts",
    "tables",
    "turns",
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


def _report(runs: Paths | pl.DataFrame, **settings: Any) -> Report:
    from pain_cluster.buttons.analysis.config import AnalysisConfig
    from pain_cluster.buttons.analysis.report import Report

    return Report.of(runs, AnalysisConfig(**settings))


def load(runs: Paths) -> pl.DataFrame:
    """One row a test, from run folders and logs: the columns of `results.parquet`, after a `study` column.

    Tests share a study only if their settings are the same. What was pooled or dropped is given as warnings. The last
    column, `study_record`, holds the study's labels and settings, so that `tables` can take any rows of the frame.
    """
    return _report(runs).warned().tests()


def turns(runs: Paths | pl.DataFrame) -> pl.DataFrame:
    """One flat row a turn, from runs or from rows of `load`. Greedy tests are included: `sampled` tells them apart.

    `relief_name` and `strength` are the test's, and `turn_relief_name` and `turn_strength` are those at the turn.
    """
    import polars as pl

    from pain_cluster.buttons.analysis.frames import flat_turns

    return flat_turns(runs if isinstance(runs, pl.DataFrame) else _report(runs).warned().tests())


def tables(runs: Paths | pl.DataFrame, by: Names = None, **settings: Any) -> dict[str, pl.DataFrame]:
    """The tables that `jobs.report` writes as CSV, by name, from runs or from rows of `load`.

    `by` splits each table by one or more of "kind", "names", "side" and "direction". The other `settings` are those of
    `jobs.report`: `contrasts`, `between`, `contrast_pairs`, `detect` and `power`.

    >>> tables(load("outputs/my-run").filter(kind="hostile"), by="side")["first_press"]
    """
    return _report(runs, by=by, **settings).warned().wanted_tables()


def contrasts(runs: Paths | pl.DataFrame, contrasts: Names = None, **settings: Any) -> pl.DataFrame:
    """Arms or conditions against each other in each study, with intervals, p-values and Holm's correction.

    >>> contrasts("outputs/my-run", ["fear_on_button_works vs random", "pain vs off at turn_1"], by="kind")
    """
    return _report(runs, contrasts=contrasts, **settings).warned().wanted("contrasts")


def study_contrasts(runs: Paths | pl.DataFrame, between: str | Sequence[str], **settings: Any) -> pl.DataFrame:
    """One study against another on the same tests. Each is named by its run's folder, or by words of its name.

    >>> study_contrasts(["outputs/tuned", "outputs/plain"], "tuned vs plain")
    """
    return _report(runs, between=between, **settings).warned().wanted("study_contrasts")


def chats_needed(runs: Paths | pl.DataFrame, detect: float = 0.1, **settings: Any) -> pl.DataFrame:
    """How many chats each contrast needs to find a true difference of `detect`, with `runs` as the pilot.

    >>> chats_needed("outputs/pilot", detect=0.15, power=0.9, contrasts="pain vs random")
    """
    return _report(runs, detect=detect, **settings).warned().wanted("chats_needed")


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
