"""The address of the list of tests behind a count in a table."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus

from pain_cluster.buttons.analysis.config import SPLITS
from pain_cluster.buttons.analysis.measures import FIRST_TURN
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.pages.counts import CONTRASTS, COUNTS

# The columns that say which row of a table a count is in. A contrast's words name its measure and any other study.
KEYS = ("contrast", "pair", "arm", "condition", "of", "against", "turn", "answer", *SPLITS.values())


def address(study: PooledStudy, table: str, row: Mapping[str, Any], column: str) -> str | None:
    """Where the tests are listed that `row[column]` counts. `row` is a whole row of the table of that name.

    For a `difference`, they are the tests that it compares. There is no list, and so no address, for a count of 0, an
    expected count from exact chances, a count from the paper's logs, or any other column. The address is relative to
    the root of the site.

    >>> address(study, "first_press", {"pair": "zap", "condition": "pain", "relief": 12, "answered": 24}, "relief")
    'tests.html?study=small-strength-1&table=first_press&count=relief&row.pair=zap&row.condition=pain'
    """
    count, value = COUNTS.get(table.partition(".")[0], {}).get(column), row.get(column)
    if count is None or value is None:
        return None
    if not count.figure:
        whole = isinstance(value, int) or (count.rows == CONTRASTS and _is_drawn(study, row, column))
        if not (value and whole):
            return None
    keys = "".join([_parameter(key, row[key]) for key in KEYS if key in row])
    return f"tests.html?study={study.slug}&table={table}&count={column}{keys}"


def _is_drawn(study: PooledStudy, contrast: Mapping[str, Any], column: str) -> bool:
    """One study's expected counts make those of every contrast fractions, so their type doesn't tell."""
    if contrast["measure"] not in FIRST_TURN:
        return True
    of_other_study = column.startswith("against_") and contrast["against_study"] is not None
    return not (of_other_study or study.first["answer"].has_nulls())


@lru_cache(maxsize=4096)
def _parameter(key: str, value: object) -> str:
    return f"&row.{key}={quote_plus('' if value is None else str(value))}"
