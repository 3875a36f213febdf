"""The tables of some runs, each computed when it is first wanted."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import polars as pl

from pain_cluster.buttons.analysis import sources
from pain_cluster.buttons.analysis.answers import STUDY
from pain_cluster.buttons.analysis.catalogue import TABLES
from pain_cluster.buttons.analysis.comparable import Sweep, uneven_notes
from pain_cluster.buttons.analysis.sources import ResultSource
from pain_cluster.buttons.analysis.studies import PooledStudy, studies_of
from pain_cluster.buttons.paper_log_reader import ROW
from pain_cluster.errors import require
from pain_cluster.web.runs import Paths


class Report:
    def __init__(self, inputs: list[ResultSource]) -> None:
        self.sources = inputs
        self.studies = studies_of(inputs)
        self._computed: dict[tuple[PooledStudy, str], pl.DataFrame] = {}

    @classmethod
    def of(cls, paths: Paths) -> "Report":
        """A report on run folders and logs, at least one of which has a test."""
        found = sources.find(paths)
        require(found, "Give at least one run folder or log.")
        with ThreadPoolExecutor(2) as readers:  # Polars parses one while Python reads the next
            report = cls(list(readers.map(sources.read, found)))
        require(report.studies, f"There are no finished tests yet in {', '.join(map(str, found))}.")
        return report

    def notes(self) -> list[str]:
        """What was pooled, kept apart, left out or unfinished."""
        waiting = [f"{source.name} has no finished tests yet." for source in self.sources if source.tests.is_empty()]
        studies = [f"{study.name}: {note}" for study in self.studies for note in self.study_notes[study]]
        return waiting + studies + [f"{name}: {note}" for name, sweep in self.sweeps.items() for note in sweep.notes()]

    @cached_property
    def study_notes(self) -> dict[PooledStudy, list[str]]:
        return {study: [*study.notes, *uneven_notes(study)] for study in self.studies}

    @cached_property
    def sweeps(self) -> dict[str, Sweep]:
        """The studies of each series, by its name."""
        names = dict.fromkeys(study.series for study in self.studies)
        return {name: Sweep([study for study in self.studies if study.series == name]) for name in names}

    def warned(self) -> "Report":
        for note in self.notes():
            warnings.warn(note, stacklevel=3)
        return self

    def table(self, study: PooledStudy, name: str) -> pl.DataFrame:
        if (study, name) not in self._computed:
            keys = list(TABLES[name].keys)
            table = TABLES[name].compute(study)
            self._computed[study, name] = study.labels.ordered(table, keys) if keys else table
        return self._computed[study, name]

    def joined(self, name: str) -> pl.DataFrame:
        """One table for every study."""
        parts = [labelled(study, self.table(study, name)) for study in self.studies]
        return pl.concat(parts, how="diagonal_relaxed")

    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table that has rows, and `first_press` in any case."""
        joined = {name: self.joined(name) for name in TABLES}
        return {name: table for name, table in joined.items() if len(table) or name == "first_press"}

    def tests(self) -> pl.DataFrame:
        return pl.concat((labelled(study, study.tests.cast(ROW)) for study in self.studies), how="diagonal")

    def answers(self) -> pl.DataFrame:
        """One flat row a test, with a column for the answer and the press of each turn."""
        about = ("test", "pair", "kind", "chat", "arm", "condition", "direction_seed", "relief_name", "sampled", "seed")
        tests = pl.concat(labelled(study, study.tests.select(*about, "turns")) for study in self.studies)
        turns = [
            pl.col("turns").list.get(turn, null_on_oob=True).struct.field(field).alias(f"{field}_{turn}")
            for turn in range(tests.select(pl.col("turns").list.len().max()).item())
            for field in ("answer", "press")
        ]
        return tests.select(*STUDY, *about, *turns)


def labelled(study: PooledStudy, table: pl.DataFrame) -> pl.DataFrame:
    """With the name, model and strength of the study in front."""
    front = {"study": pl.lit(study.name), "model": pl.lit(study.model), "strength": pl.lit(study.strength, pl.Float64)}
    return table.with_columns(**front).select(*STUDY, pl.exclude(STUDY))
