"""The tables of some runs of the games."""

import warnings
from collections.abc import Callable

import polars as pl

from pain_cluster.errors import require
from pain_cluster.games.analysis.figures import FIGURES, MATCH
from pain_cluster.games.analysis.sources import TITLE, GamesRun
from pain_cluster.games.analysis.studies import PooledMatches, studies_of
from pain_cluster.results.folder import RunFolder
from pain_cluster.web.runs import Paths, find_runs


def _by_match(study: PooledMatches) -> pl.DataFrame:
    """One flat row a match, with what it adds to each figure: null if it isn't in that figure's denominator."""
    about = study.matches.select(*MATCH, "action_name", "strength_a", "strength_b")
    for name in dict.fromkeys(name for _, name in FIGURES):
        own = study.scores.filter(pl.col("out_of") > 0, figure=name).select("test", pl.col("count").alias(name))
        about = about.join(own, "test", "left", maintain_order="left")
    return about


TABLES: dict[str, Callable[[PooledMatches], pl.DataFrame]] = {
    "figures": lambda study: study.figures,
    "differences": lambda study: study.differences,
    "directions": lambda study: study.directions,
    "matches": _by_match,
}


class GamesReport:
    def __init__(self, runs: list[GamesRun]) -> None:
        self.runs, self.studies = runs, studies_of(runs)

    @classmethod
    def of(cls, paths: Paths, messages: bool = True) -> "GamesReport":
        """A report on run folders, at least one of which has a match."""
        found = find_runs(paths, {"games": TITLE})
        require(found, "Give at least one run folder.")
        for run in found:
            require(run.experiment, f"{run.path} is a file. Give the folder of the run instead.")
        return cls.of_folders([RunFolder(run.path) for run in found], messages)

    @classmethod
    def of_folders(cls, folders: list[RunFolder], messages: bool = True) -> "GamesReport":
        report = cls([GamesRun.of(folder, messages) for folder in folders])
        require(report.studies, f"There are no finished matches yet in {', '.join(str(f.path) for f in folders)}.")
        return report

    def notes(self) -> list[str]:
        """What was pooled, kept apart, left out or unfinished."""
        waiting = [f"{run.name} has no finished matches yet." for run in self.runs if run.matches.is_empty()]
        return waiting + [f"{study.name}: {note}" for study in self.studies for note in study.notes]

    def warned(self) -> "GamesReport":
        for note in self.notes():
            warnings.warn(note, stacklevel=3)
        return self

    def table(self, name: str) -> pl.DataFrame:
        """One of `TABLES`, for every study."""
        return pl.concat(of_study(study, TABLES[name](study)) for study in self.studies)

    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: self.table(name) for name in TABLES}

    def matches(self) -> pl.DataFrame:
        return pl.concat(of_study(study, study.matches).drop("finished") for study in self.studies)


def of_study(study: PooledMatches, table: pl.DataFrame) -> pl.DataFrame:
    """With the study's name in front, and whether its runs are finished."""
    return table.with_columns(study=pl.lit(study.name), finished=study.finished).select(
        "study", "finished", *table.columns
    )
