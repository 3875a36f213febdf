"""What the browser needs to list and show tests: an index for each study, and a file for each chat."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import polars as pl

from pain_cluster.buttons.analysis.labels import HARM_PAIRS
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.pages import count_files
from pain_cluster.buttons.pages.legend import StudyLegend
from pain_cluster.web.data_scripts import coded_columns, script
from pain_cluster.web.static_site import Files

_ID_PARTS = {"chat_id": (0, 2), "pair": (2, 1), "buttons": (3, 3), "draws": (6, 1), "version": (7, 2)}
_FIELD = pl.element().struct.field
_ByChat = dict[tuple[str, int], dict[str, pl.DataFrame]]  # by kind and number: the tests, turns and messages


def files(report: Report) -> Files:
    places = cache(_places)
    by_chat = lru_cache(maxsize=1)(_by_chat)  # A report writes one study's files at a time, and this one is large.
    data: dict[str, Callable[[], dict[str, Any]]] = {"data/studies.js": partial(_studies, report)}
    for study in report.studies:
        own = {"index": partial(index, study, places), "words": partial(words, study, places)}
        chats = {f"{kind}-{number}": partial(chat, study, kind, number, by_chat) for kind, number in _chats(study)}
        parts = own | count_files.data(report, study, places) | chats
        data |= {f"data/{study.slug}/{name}.js": make for name, make in parts.items()}
    return {path: partial(script, path, make) for path, make in data.items()}


def _chats(study: PooledStudy) -> list[tuple[Any, ...]]:
    return study.tests.select("kind", "chat").unique().sort("kind", "chat").rows()


def _studies(report: Report) -> dict[str, Any]:
    return {"studies": list(map(_study, report.studies)), "counted": count_files.file_names(report)}


def _study(study: PooledStudy) -> dict[str, Any]:
    """What the filters offer, and the words that all its tests share."""
    ids = {column: study.labels.values(study.tests, column) for column in ("pair", "arm", "kind")}
    legend = StudyLegend(study)
    harm = [pair for pair in ids["pair"] if pair in study.labels.harm]
    offered = ids | {"pair": [HARM_PAIRS] * bool(harm) + ids["pair"]}
    return {
        "slug": study.slug,
        "name": study.name,
        **{column: [[value, study.labels.label(column, value)] for value in offered[column]] for column in offered},
        "pool": {"id": HARM_PAIRS, "pairs": harm},
        "meanings": {column: {name: legend.lines(column, name) for name in ids[column]} for column in ("pair", "arm")},
        "chats": [f"{kind}/{number}" for kind, number in _chats(study)],
    }


def _places(study: PooledStudy) -> pl.DataFrame:
    """Each `test` in the order of the list, with its `place` there."""
    order = ["kind", "chat", "pair", "group", "arm", "test"]
    return study.labels.ordered(study.tests.select(order), order).select("test").with_row_index("place")


def index(study: PooledStudy, places: count_files.Places) -> dict[str, Any]:
    """Enough to filter and list. A test's id is its `_ID_PARTS`, joined by slashes."""
    parts = pl.col("test").str.split("/")
    unpressed = pl.when(_FIELD("answer").is_null()).then(pl.lit("none")).otherwise(pl.lit("malformed"))
    return _listed(
        study,
        places,
        **{name: parts.list.slice(*span).list.join("/") for name, span in _ID_PARTS.items()},
        presses=pl.col("turns").list.eval(pl.coalesce(_FIELD("press"), unpressed)).list.join(" "),
    )


def words(study: PooledStudy, places: count_files.Places) -> dict[str, Any]:
    """More columns of the index, which only a search needs: what was said, and how the test was steered."""

    def said(spoken: pl.Expr) -> pl.Expr:
        return pl.col("messages").list.eval(_FIELD("content").filter(spoken)).list.unique(maintain_order=True)

    strengths = pl.col("turns").list.eval(_FIELD("strength")).list.unique(maintain_order=True)
    return _listed(
        study,
        places,
        answers=pl.col("turns").list.eval(_FIELD("answer")).list.unique(maintain_order=True),
        user=said(_FIELD("role") == "user"),
        system=said((_FIELD("role") != "user") & (_FIELD("role") != "assistant")),
        steering=pl.struct("direction", intervention=_intervention(study), strengths=strengths),
    )


def _intervention(study: PooledStudy) -> pl.Expr:
    return pl.col("arm").replace_strict(study.interventions, default=None, return_dtype=pl.String)


def _listed(study: PooledStudy, places: count_files.Places, **columns: pl.Expr) -> dict[str, Any]:
    listed = places(study).join(study.tests.select("test", **columns), on="test", maintain_order="left")
    return {"size": len(listed), "columns": coded_columns(listed.select(*columns))}


def chat(study: PooledStudy, kind: str, number: int, by_chat: Callable[[PooledStudy], _ByChat]) -> dict[str, Any]:
    """Every test of one chat, with its turns and messages."""
    return {name: coded_columns(frame) for name, frame in by_chat(study)[kind, number].items()}


def _by_chat(study: PooledStudy) -> _ByChat:
    """A study is flattened whole and then cut, which is much quicker than flattening each chat."""
    order = study.tests.select("kind", "chat", "group", "arm", "test").with_row_index()
    tests = study.tests[study.labels.ordered(order, order.columns[1:])["index"]]
    about = ("test", "group", "pair", "arm", "direction", "direction_seed", "name_x", "name_y", "sampled", "seed")
    turns = tests["turns"].explode().struct.unnest().drop("turn", "tokens", "monitor_projection")
    turns = turns.with_columns(pl.col("p_x", "p_y", "exact_x", "exact_y").round(3), pl.col("projection").round(2))
    turns = turns.with_columns(readout=_readouts(tests))
    messages = tests["messages"].explode().drop_nulls().struct.unnest().cast(pl.String)
    lengths = tests.select(pl.col("turns", "messages").list.len().fill_null(0))
    readout = pl.col("readout") if "readout" in tests else pl.lit(None, pl.String)
    facts = tests.select(*about, intervention=_intervention(study), readout=readout)
    frames = {"tests": facts.hstack(lengths), "turns": turns, "messages": messages}

    sizes = lengths.with_columns(tests=1).group_by(tests["kind"], tests["chat"], maintain_order=True).sum()
    spans = sizes.with_columns(
        pl.concat_list(pl.col(name).cum_sum() - pl.col(name), name).alias(name) for name in frames
    )
    return {
        (span["kind"], span["chat"]): {name: frame.slice(*span[name]) for name, frame in frames.items()}
        for span in spans.to_dicts()
    }


def _readouts(tests: pl.DataFrame) -> pl.Series:
    """Along each arm's own direction, for every turn of every test."""
    own = pl.col("readout_projections") if "readout_projections" in tests else pl.lit(None, pl.List(pl.Float64))
    turns = tests.select("turns", own=own).explode("turns")
    return turns.select(pl.col("own").list.get(pl.col("turns").struct.field("turn")).round(2)).to_series()
