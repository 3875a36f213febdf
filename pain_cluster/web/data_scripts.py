"""Data for the browser, which `static/data.js` reads.

It comes as scripts, since a page opened from disk can load a script but can't fetch JSON.
"""

import base64
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl


def script(path: str, make: Callable[[], dict[str, Any]]) -> bytes:
    return f"receive({json.dumps(path)},{json.dumps(make(), separators=(',', ':'))});\n".encode()


def coded_columns(frame: pl.DataFrame) -> dict[str, Any]:
    """Each column's distinct values, and each row's place among them: `width` bytes, little-endian, in base64."""
    return {column.name: _coded(column) for column in frame}


def _coded(column: pl.Series) -> dict[str, Any]:
    if column.dtype.is_nested():  # Arrow can't code lists, so each is known by the first row that holds it.
        rows = column.to_frame("value").with_row_index()
        firsts = _coded(rows.select(pl.col("index").first().over("value")).to_series())
        return firsts | {"values": column.gather(firsts["values"]).to_list()}
    coded = column.to_arrow().dictionary_encode(null_encoding="encode")
    width = np.min_scalar_type(len(coded.dictionary)).itemsize
    codes = base64.b64encode(coded.indices.to_numpy().astype(f"<u{width}").tobytes()).decode()
    return {"values": pl.Series(coded.dictionary).to_list(), "width": width, "codes": codes}
