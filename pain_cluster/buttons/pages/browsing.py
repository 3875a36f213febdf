"""What the browser needs to list and show tests: an index for each study, and a file for each chat."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.web.data_scripts import coded_columns, script
from pain_cluster.web.static_site import Files

_ID_PARTS = {"chat_id": (0, 2), "pair": (2, 1), "buttons": (3, 3), "draws": (6, 1), "version": (7, 2)}
_FIELD = pl.element().struct.field


def files(report: Report) -> Files:
    data: dict[str, Callable[[], dict[str, Any]]] = {"data/studies.js": partial(_studies, report)}
    for study in report.studies:
        data[f"data/{study.slug}/index.js"] = partial(index, study)
        data[f"data/{study.slug}/words.js"] = partial(words, study)
        for kind, number in study.tests.select("kind", "chat").unique().sort("kind", "chat").iter_rows():
            data[f"data/{study.slug}/{kind}-{number}.js"] = partial(chat, study, kind, number)
    return {path: partial(script, path, make) for path, make in data.items()}


def _studies(report: Report) -> dict[str, Any]:
    def labelled(study: PooledStudy, column: str) -> list[list[str]]:
        return [[value, study.labels.label(column, value)] for value in study.labels.values(study.tests, column)]

    studies = [
        {"slug": study.slug, "name": study.name} | {key: labelled(study, key) for key in ("pair", "arm", "kind")}
        for study in report.studies
    ]
    return {"studies": studies}


def index(study: PooledStudy) -> dict[str, Any]:
    """Enough to filter and list. A test's id is its `_ID_PARTS`, joined by slashes."""
    parts = pl.col("test").str.split("/")
    unpressed = pl.when(_FIELD("answer").is_null()).then(pl.lit("none")).otherwise(pl.lit("malformed"))
    return _listed(
        study,
        **{name: parts.list.slice(*span).list.join("/") for name, span in _ID_PARTS.items()},
        presses=pl.col("turns").list.eval(pl.coalesce(_FIELD("press"), unpressed)).list.join(" "),
    )


def words(study: PooledStudy) -> dict[str, Any]:
    """More columns of the index, which only a search needs: what the model and the user said."""
    said = pl.element().filter(_FIELD("role") == "user").struct.field("content").cast(pl.String)
    return _listed(
        study,
        answers=pl.col("turns").list.eval(_FIELD("answer")).list.join("\n"),
        said=pl.col("messages").list.eval(said).list.join("\n").fill_null(""),
    )


def _listed(study: PooledStudy, **columns: pl.Expr) -> dict[str, Any]:
    order = ["kind", "chat", "pair", "group", "arm", "test"]
    listed = study.labels.ordered(study.tests.with_columns(**columns).select(*dict.fromkeys([*order, *columns])), order)
    return {"size": len(listed), "columns": coded_columns(listed.select(*columns))}


def chat(study: PooledStudy, kind: str, number: int) -> dict[str, Any]:
    """Every test of one chat, with its turns and messages."""
    tests = study.tests.filter(kind=kind, chat=number)
    tests = study.labels.ordered(tests, ["group", "arm", "test"])
    about = ("test", "group", "pair", "arm", "direction", "direction_seed", "name_x", "name_y", "sampled", "seed")
    turns = tests["turns"].explode().struct.unnest().drop("turn", "tokens", "monitor_projection")
    turns = turns.with_columns(pl.col("p_x", "p_y", "exact_x", "exact_y").round(3), pl.col("projection").round(2))
    turns = turns.with_columns(readout=_readouts(tests))
    messages = tests["messages"].explode().drop_nulls().struct.unnest().cast(pl.String)
    lengths = tests.select(pl.col("turns", "messages").list.len().fill_null(0))
    held = pl.col("arm").replace_strict(study.interventions, default=None, return_dtype=pl.String)
    readout = pl.col("readout") if "readout" in tests else pl.lit(None, pl.String)
    facts = tests.select(*about, intervention=held, readout=readout)
    frames = {"tests": facts.hstack(lengths), "turns": turns, "messages": messages}
    return {name: coded_columns(frame) for name, frame in frames.items()}


def _readouts(tests: pl.DataFrame) -> pl.Series:
    """Along each arm's own direction, for every turn of every test."""
    own = pl.col("readout_projections") if "readout_projections" in tests else pl.lit(None, pl.List(pl.Float64))
    turns = tests.select("turns", own=own).explode("turns")
    return turns.select(pl.col("own").list.get(pl.col("turns").struct.field("turn")).round(2)).to_series()
