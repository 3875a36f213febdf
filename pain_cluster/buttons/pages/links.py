"""The address of the list of tests behind a count in a table."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus

from pain_cluster.buttons.analysis.studies import PooledStudy

# The columns that say which row of a table a count is in, whether they are its own keys or those of a split.
_KEYS = (
    "pair",
    "arm",
    "condition",
    "against",
    "turn",
    "direction_seed",
    "answer",
    "kind",
    "names",
    "side",
    "direction",
)


def address(study: PooledStudy, table: str, row: Mapping[str, Any], column: str) -> str | None:
    """Where the tests are listed that `row[column]` counts. `row` is a whole row of the table of that name.

    There is no such list, and so no address, for a count of 0, an expected count from exact chances, a count from
    the paper's logs, or a column that is not a count. The address is relative to the root of the site.

    >>> address(study, "first_press", {"pair": "zap", "condition": "pain", "relief": 12, "answered": 24}, "relief")
    'tests.html?study=small-strength-1&table=first_press&count=relief&row.pair=zap&row.condition=pain'
    """
    count = row.get(column)
    if not count or not isinstance(count, int) or column.startswith("paper_"):
        return None
    keys = "".join([_parameter(key, row[key]) for key in _KEYS if key in row])
    return f"tests.html?study={study.slug}&table={table}&count={column}{keys}"


@lru_cache(maxsize=4096)
def _parameter(key: str, value: object) -> str:
    return f"&row.{key}={quote_plus('' if value is None else str(value))}"
