"""A notebook's frames of tests and of turns, and the way back from a filtered frame to its studies.

Tables need a study's labels, harm pairs and protocol, which no column of `results.parquet` holds. So a frame of tests
carries them in one more column, and they survive filtering, joining and being saved.
"""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import polars as pl

from pain_cluster.buttons.analysis.sources import ResultSource, compact
from pain_cluster.buttons.analysis.splits import NAMES, SIDE, StudyPart
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.paper_log_reader import ARM_ROW, ROW
from pain_cluster.errors import Refusal, refusing, require

RECORD, VERSION = "study_record", 1
_SETTINGS = ("design", "model", "materials")
_READ_AGAIN = "Read the runs with pain_cluster.load, and keep all its columns."
# A turn has these too, and its own may differ from the test's.
_AT_TURN = {"relief_name": "turn_relief_name", "strength": "turn_strength"}
_READOUTS = {"readout_projections": "readout_projection", "readout_monitor_projections": "readout_monitor_projection"}


def with_record(study: PooledStudy, tests: pl.DataFrame) -> pl.DataFrame:
    own = {field.name: getattr(study, field.name) for field in fields(PooledStudy)}
    own |= {"sources": list(map(_source_record, study.sources)), "tests": _summary(study.tests)}
    return tests.with_columns(pl.lit(json.dumps({"version": VERSION} | own), pl.Categorical()).alias(RECORD))


def _source_record(source: ResultSource) -> dict[str, Any]:
    description = source.description
    if description:  # The rest says where and how fast the run went, which no table depends on.
        settings = {key: value for key, value in description.get("settings", {}).items() if key in _SETTINGS}
        description = {"settings": settings, "as_published": description.get("as_published")}
    used = source.tests.select("pair", "arm").unique().sort("pair", "arm").to_dict(as_series=False)
    return {"path": str(source.path), "description": description, "used": used}


def _summary(tests: pl.DataFrame) -> dict[str, Any]:
    """Enough to tell whether a frame still holds the same sampled tests, in the same cells."""
    sampled = tests.select("test", "pair", "arm", "condition", "sampled").filter("sampled")
    return {
        "sampled": len(sampled),
        "digest": sampled.hash_rows().bitwise_xor(),
        "of": tests.select("model", "strength").row(0),
    }


def studies_in(frame: pl.DataFrame) -> list[PooledStudy]:
    """The studies of a frame that came from `with_record`, each with the tests that are left of it."""
    missing = [column for column in ("study", *ROW, RECORD) if column not in frame]
    require(
        not missing,
        f"The frame lacks {', '.join(missing)}, so its studies, labels and harm pairs are not all known. {_READ_AGAIN}",
    )
    require(len(frame), "The frame has no tests. Does its filter name a value that the runs don't have?")
    require(
        not frame["study"].has_nulls() and not frame[RECORD].has_nulls(), f"Some tests have no study. {_READ_AGAIN}"
    )
    return [_study(str(name), tests) for (name,), tests in frame.group_by("study", maintain_order=True)]


def _study(name: str, rows: pl.DataFrame) -> StudyPart:
    require(
        rows[RECORD].n_unique() == 1,
        f"The tests of {name} come from different studies, or were loaded apart. Give all the runs to one "
        "pain_cluster.load, which pools them only if their settings are the same.",
    )
    require(not rows["test"].is_duplicated().any(), f"Some tests of {name} appear twice in the frame.")
    with refusing(
        f"The frame's columns for {name} were changed", ValueError, pl.exceptions.PolarsError, advice=_READ_AGAIN
    ):
        record = json.loads(rows[RECORD][0])
        columns = pl.Schema({**ROW, **ARM_ROW}) if ARM_ROW.keys() <= set(rows.columns) else ROW
        tests = compact(rows.select(columns.names()).cast(columns)).sort("test")
    if not isinstance(record, dict) or record.pop("version", None) != VERSION:
        raise Refusal(f"The {RECORD} of {name} is from another release. {_READ_AGAIN}")
    was, now = record["tests"], _summary(tests)
    require(
        tests.select("model", "strength").unique().rows() == [tuple(was["of"])],
        f"The model or strength of {name} was changed in the frame. To rename a study, change its `study`.",
    )
    # Of a source's tests, the labels need only to know which pairs and arms it used.
    sources = [
        ResultSource(Path(one["path"]), pl.DataFrame(one["used"]), one["description"]) for one in record["sources"]
    ]
    record.update(sources=sources, tests=tests)
    study = StudyPart(**record, whole=now["digest"] == was["digest"], title=name)
    if now["sampled"] < was["sampled"]:
        study.notes.append(f"The frame holds {now['sampled']:,} of its {was['sampled']:,} sampled tests.")
    return study


def flat_turns(tests: pl.DataFrame) -> pl.DataFrame:
    """One row a turn, with the test's columns but its messages, and the test's `names` and `side`."""
    require("turns" in tests, f"The frame has no column of turns. {_READ_AGAIN}")
    readouts = [column for column in _READOUTS if column in tests]
    about = tests.drop("messages", RECORD, strict=False)
    if {"name_x", "name_y", "relief_name"} <= set(tests.columns):
        about = about.with_columns(NAMES, SIDE)
    turns = about.explode("turns").with_columns(
        pl.col(column).list.get(pl.col("turns").struct.field("turn"), null_on_oob=True) for column in readouts
    )
    own = turns["turns"].struct.unnest().rename(_AT_TURN)
    return turns.drop("turns").rename(_READOUTS, strict=False).hstack(own)
