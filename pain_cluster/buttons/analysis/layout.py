"""How a table is shown: its columns, and the words that explain it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from pain_cluster.buttons.analysis.studies import PooledStudy

Kind = Literal["share", "count", "text", "difference", "signs", "side", "p", "needed"]
Answers = Callable[[PooledStudy], pl.DataFrame]


@dataclass(frozen=True)
class Measure:
    """One column of a page. `meanings` has the table's columns that it shows, in the order that its kind expects."""

    title: str
    kind: Kind
    meanings: dict[str, str]
    rests_on: Answers | None = None  # the answers behind a share, if the table doesn't count their chats itself

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.meanings)

    @property
    def is_papers(self) -> bool:
        return self.columns[0].startswith("paper_")


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """In `explanation`, `[words](id)` links to the glossary.

    The explanation and the reasons may name the study's `{swap}` turn, and the turns `{before_swap}`. The `example`
    may name any column of its row.
    """

    name: str
    title: str
    question: str
    explanation: tuple[str, ...]  # paragraphs, of which the first says what is counted out of what
    example: str
    keys: tuple[str, ...]
    measures: tuple[Measure, ...]
    across: bool = False  # Pages give the last key's values as columns, with the first measure alone.
    needs_answers: bool = True
    needs_swap: bool = False
    if_empty: str | None = None  # why it has no rows; without a reason, pages don't mention it
    if_zero: str = "no test has an answer that it would count"  # why a row is 0 of 0, if nothing was malformed


def interval_columns(prefix: str = "") -> dict[str, str]:
    return {
        f"{prefix}low": "The lower end of the 95% interval. It is empty if one chat index is all that there is.",
        f"{prefix}high": "The upper end of the 95% interval.",
    }


def chat_columns(prefix: str = "") -> dict[str, str]:
    return {
        f"{prefix}chats": "How many chats are behind the figure.",
        f"{prefix}chat_indices": "How many chat indices are behind it. The interval takes each as one case.",
    }


def share_measure(
    title: str, prefix: str, hits: tuple[str, str], total: tuple[str, str], rests_on: Answers | None = None
) -> Measure:
    """`hits` and `total` are each a column's name, without the prefix, and what it counts."""
    counts = {prefix + name: f"The number of {words}." for name, words in (hits, total)}
    share = {f"{prefix}share": f"{' divided by '.join(counts)}, from 0 to 1."}
    return Measure(title, "share", share | interval_columns(prefix) | counts | chat_columns(prefix), rests_on)


def count_measure(title: str, column: str, counted: str) -> Measure:
    return Measure(title, "count", {column: f"The number of {counted}."})
