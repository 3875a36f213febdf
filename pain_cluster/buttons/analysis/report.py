"""The tables of some runs, each computed when it is first wanted."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import polars as pl

from pain_cluster.buttons.analysis import frames, sources, splits
from pain_cluster.buttons.analysis.answers import STUDY
from pain_cluster.buttons.analysis.catalogue import TABLES
from pain_cluster.buttons.analysis.comparable import Sweep, uneven_notes
from pain_cluster.buttons.analysis.config import SPLITS, AnalysisConfig
from pain_cluster.buttons.analysis.contrasts import CONTRAST_TABLES, Contrasts
from pain_cluster.buttons.analysis.sources import ResultSource
from pain_cluster.buttons.analysis.studies import PooledStudy, studies_of
from pain_cluster.buttons.paper_log_reader import ROW
from pain_cluster.errors import require
from pain_cluster.web.runs import Paths

_NAMES = list(dict.fromkeys([*TABLES, *CONTRAST_TABLES]))
TABLE_NAME = rf"(?:{'|'.join(map(re.escape, _NAMES))})(?:\.by(?:_(?:{'|'.join(SPLITS)}))+)?"  # of any report


class Report:
    """`names` lists its tables: those of the catalogue, the `CONTRAST_TABLES`, and with `by=` a split of each.

    A split is named as in `first_press.by_kind`. It has `config.split_columns` in front of its table's own columns.
    """

    def __init__(
        self, inputs: list[ResultSource], config: AnalysisConfig | None = None, studies: list[PooledStudy] | None = None
    ) -> None:
        self.sources, self.config = inputs, config or AnalysisConfig()
        self.studies = studies or studies_of(inputs)
        self.split_names = {name: f"{name}.by_{'_'.join(self.config.by)}" for name in _NAMES if self.config.by}
        self.names = [*_NAMES, *self.split_names.values()]
        self.contrasts = Contrasts(self.studies, self.config, [])
        self._split_contrasts = Contrasts(self.studies, self.config, self.config.split_columns)
        # A mistake in the settings is refused here, before an earlier report is removed.
        self.contrast_notes = list(self.contrasts.notes()) if self.studies else []
        if self.studies and self.config.contrast_pairs:
            self.contrasts.table(self.studies[0], "contrasts")
        self._computed: dict[tuple[PooledStudy, str], pl.DataFrame] = {}

    @classmethod
    def of(cls, paths: Paths | pl.DataFrame, config: AnalysisConfig | None = None) -> "Report":
        """A report on run folders and logs, at least one of which has a test, or on rows of a report's `tests`."""
        if isinstance(paths, pl.DataFrame):
            return cls([], config, frames.studies_in(paths))
        found = sources.find(paths)
        require(found, "Give at least one run folder or log.")
        with ThreadPoolExecutor(2) as readers:  # Polars parses one while Python reads the next
            report = cls(list(readers.map(sources.read, found)), config)
        require(report.studies, f"There are no finished tests yet in {', '.join(map(str, found))}.")
        return report

    def notes(self) -> list[str]:
        """What was pooled, kept apart, left out or unfinished."""
        waiting = [f"{source.name} has no finished tests yet." for source in self.sources if source.tests.is_empty()]
        studies = [f"{study.name}: {note}" for study in self.studies for note in self.study_notes[study]]
        sweeps = [f"{name}: {note}" for name, sweep in self.sweeps.items() for note in sweep.notes()]
        return waiting + studies + sweeps + self.contrast_notes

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
            whole, split, _ = name.partition(".")
            if whole in CONTRAST_TABLES:
                table = (self._split_contrasts if split else self.contrasts).table(study, whole)
            else:
                table = self._split(study, whole) if split else _computed(study, whole)
            self._computed[study, name] = table
        return self._computed[study, name]

    def _split(self, study: PooledStudy, name: str) -> pl.DataFrame:
        columns = self.config.split_columns
        tables = [_computed(part, name).with_columns(keys) for keys, part in self._parts[study]]
        if not tables:  # The study has only greedy tests.
            return self.table(study, name)
        return pl.concat(tables, how="diagonal_relaxed").select(*columns, pl.exclude(columns))

    @cached_property
    def _parts(self) -> dict[PooledStudy, list[tuple[list[pl.Expr], splits.StudyPart]]]:
        return {study: list(splits.parts(study, self.config.split_columns)) for study in self.studies}

    def joined(self, name: str) -> pl.DataFrame:
        """One table for every study."""
        parts = [labelled(study, self.table(study, name)) for study in self.studies]
        return pl.concat(parts, how="diagonal_relaxed")

    def wanted(self, name: str) -> pl.DataFrame:
        """One table for every study, split if the settings ask for a split."""
        return self.joined(self.split_names.get(name, name))

    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table that has rows, and `first_press` in any case."""
        return _with_rows({name: self.joined(name) for name in self.names})

    def wanted_tables(self) -> dict[str, pl.DataFrame]:
        """The same, with each split in the place of its whole table."""
        return _with_rows({name: self.wanted(name) for name in _NAMES})

    def tests(self) -> pl.DataFrame:
        parts = (frames.with_record(study, labelled(study, study.tests.cast(ROW))) for study in self.studies)
        return pl.concat(parts, how="diagonal").select(pl.exclude(frames.RECORD), frames.RECORD)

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


def _with_rows(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    return {name: table for name, table in tables.items() if len(table) or name == "first_press"}


def _computed(study: PooledStudy, name: str) -> pl.DataFrame:
    table, keys = TABLES[name].compute(study), list(TABLES[name].keys)
    return study.labels.ordered(table, keys) if keys else table


def labelled(study: PooledStudy, table: pl.DataFrame) -> pl.DataFrame:
    """With the name, model and strength of the study in front."""
    front = {"study": pl.lit(study.name), "model": pl.lit(study.model), "strength": pl.lit(study.strength, pl.Float64)}
    return table.with_columns(**front).select(*STUDY, pl.exclude(STUDY))
