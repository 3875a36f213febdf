"""What the browser needs to list and show tests: an index for each study, and a file for each chat.

Both are scripts, since a page opened from disk can load a script but can't fetch JSON. Both hold columns, and each
distinct text once.
"""

import json
from typing import Any

import polars as pl

from pain_cluster.analysis.studies import Study

_ID_PARTS = {"chat_id": (0, 2), "pair": (2, 1), "buttons": (3, 3), "draws": (6, 1), "version": (7, 2)}


def index(study: Study) -> dict[str, Any]:
    """Enough to filter, search and list. A test's id is its `_ID_PARTS`, joined by slashes."""
    parts = pl.col("test").str.split("/")
    turn = pl.element().struct.field
    drawn = pl.when(turn("answer").is_null()).then(pl.lit("none")).otherwise(pl.lit("malformed"))
    said = pl.element().filter(turn("role") == "user").struct.field("content").cast(pl.String)
    in_order = study.labels.ordered(study.tests, ["kind", "chat", "pair", "group", "arm", "test"])
    columns = in_order.select(
        "kind",
        "arm",
        **{name: parts.list.slice(*span).list.join("/") for name, span in _ID_PARTS.items()},
        presses=pl.col("turns").list.eval(pl.coalesce(turn("press"), drawn)).list.join(" "),
        answers=pl.col("turns").list.eval(turn("answer")).list.join("\n"),
        said=pl.col("messages").list.eval(said).list.join("\n").fill_null(""),
    )
    return {"size": len(columns), "columns": {column.name: _column(column) for column in columns}}


def chat(study: Study, kind: str, number: int) -> dict[str, Any]:
    """Every test of one chat, with its turns and messages."""
    tests = study.tests.filter(kind=kind, chat=number)
    tests = study.labels.ordered(tests, ["group", "arm", "test"])
    about = ("test", "group", "pair", "arm", "direction", "direction_seed", "name_x", "name_y", "sampled", "seed")
    turns = tests["turns"].explode().struct.unnest().drop("turn", "tokens", "monitor_projection")
    turns = turns.with_columns(pl.col("p_x", "p_y", "exact_x", "exact_y").round(3), pl.col("projection").round(2))
    messages = tests["messages"].explode().drop_nulls().struct.unnest().cast(pl.String)
    lengths = tests.select(pl.col("turns", "messages").list.len().fill_null(0))
    frames = {"tests": tests.select(about).hstack(lengths), "turns": turns, "messages": messages}
    return {name: {column.name: _column(column) for column in frame} for name, frame in frames.items()}


def script(path: str, data: dict[str, Any]) -> bytes:
    return f"receive({json.dumps(path)},{json.dumps(data, separators=(',', ':'))});\n".encode()


def _column(column: pl.Series) -> dict[str, list[Any]]:
    coded = column.to_arrow().dictionary_encode(null_encoding="encode")
    return {"values": coded.dictionary.to_pylist(), "codes": coded.indices.to_numpy().tolist()}
