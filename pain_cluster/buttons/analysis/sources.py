"""The tests of a run folder or a log."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from pain_cluster.buttons.analysis.labels import CONDITIONS
from pain_cluster.buttons.design import paper_design
from pain_cluster.buttons.paper_log_reader import ARM_ROW, ROW, read_log_parts
from pain_cluster.errors import Refusal, require
from pain_cluster.results.folder import RunFolder
from pain_cluster.web.runs import Paths, find_runs, short_name

TITLE = "the two-button test"
# The same few messages fill every chat, so each is held once.
_SHARED_MESSAGES = pl.List(pl.Struct({"role": pl.Categorical(), "content": pl.Categorical()}))


@dataclass(frozen=True, eq=False)
class ResultSource:
    path: Path
    tests: pl.DataFrame  # empty for a run that has saved nothing yet
    description: dict[str, Any] | None = None  # run.json; a log has none
    notes: Sequence[str] = ()

    @cached_property
    def design(self) -> dict[str, Any]:
        """Laid out like `conf/design/paper.yaml`, which stands in where a log records none."""
        return (self.description or {}).get("settings", {}).get("design") or asdict(paper_design())

    @property
    def name(self) -> str:
        return short_name(self.path)

    @property
    def planned(self) -> int:
        return (self.description or {}).get("planned") or len(self.tests)

    @property
    def finished(self) -> bool:
        return 0 < self.planned <= len(self.tests)


def find(paths: Paths) -> list[Path]:
    """The logs and run folders that `paths` name. Any other folder, such as a sweep's, stands for the runs in it."""
    return [run.path for run in find_runs(paths, {"buttons": TITLE})]


def read(path: Path) -> ResultSource:
    if path.is_file():
        require(
            path.name != "run.json" and path.suffix != ".parquet",
            f"{path} is not a log. Give the folder of the run instead.",
        )
        return ResultSource(path, pl.concat(map(compact, read_log_parts(path)), how="diagonal"))
    folder = RunFolder(path)
    description = folder.description_of("buttons")
    started = folder.results_file.exists() or folder.shards()
    try:
        tests = folder.read() if started else ROW.to_frame()
        columns = pl.Schema({**ROW, **ARM_ROW}) if ARM_ROW.keys() & tests.columns else ROW
        tests = tests.select(columns.names()).cast(columns)
    except pl.exceptions.PolarsError as error:
        raise Refusal(f"{path} doesn't have the columns of a run: {str(error).splitlines()[0]}") from error
    source = ResultSource(path, compact(tests), description)
    if description["format_version"] == 1 and started and not folder.shards():
        source = replace(
            source, notes=[f"{source.name} has format version 1 and no shards, so damage could go unseen."]
        )
    return _with_own_conditions(source)


def _with_own_conditions(source: ResultSource) -> ResultSource:
    """The first release let an arm that was named after a condition join it."""
    arms = source.design["arms"]
    for arm in CONDITIONS:
        if arm in arms and not arms[arm].get("condition") and arm in source.tests["arm"]:
            condition = (
                pl.when(pl.col("arm") == arm)
                .then(pl.lit(f"{arm} (added arm)"))
                .otherwise("condition")
                .alias("condition")
            )
            note = f"The arm {arm} gives no condition, so it is counted apart from {CONDITIONS[arm]}."
            source = replace(source, tests=source.tests.with_columns(condition), notes=[*source.notes, note])
    return source


def compact(tests: pl.DataFrame) -> pl.DataFrame:
    return tests.cast({"messages": _SHARED_MESSAGES})
