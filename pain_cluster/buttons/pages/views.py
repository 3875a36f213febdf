"""A study's tables as the rows, cells and sentences of a page."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from pain_cluster.buttons.analysis.answers import with_harm_pooled
from pain_cluster.buttons.analysis.catalogue import TABLES
from pain_cluster.buttons.analysis.first_presses import beside
from pain_cluster.buttons.analysis.labels import HARM_PAIRS, PAIN_ON
from pain_cluster.buttons.analysis.layout import Measure, TableLayout
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.shares import CHAT, INDEX
from pain_cluster.buttons.analysis.splits import split_keys
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.pages import links
from pain_cluster.buttons.pages.cells import CellText, Record, TableCell, cell_of, with_beside
from pain_cluster.buttons.pages.contrast_layouts import CONTRAST_LAYOUTS
from pain_cluster.buttons.pages.examples import example
from pain_cluster.buttons.pages.legend import StudyLegend
from pain_cluster.buttons.pages.row_names import KEY_TITLES, in_sentence, name_of
from pain_cluster.stats.wording import MISSING, listed, percent, strength

OVERVIEW = "overview"  # the first presses of the harm pairs and of each pair, with a column for each condition
_FIRST = TABLES["first_press"]
LAYOUTS: dict[str, TableLayout] = {
    **TABLES,
    **CONTRAST_LAYOUTS,
    OVERVIEW: replace(_FIRST, title="First presses that were relief", measures=_FIRST.measures[:3], across=True),
}
_ALL_MALFORMED = "every answer that it would count was malformed"


class RowName(NamedTuple):
    label: str
    lines: list[str]  # what it stands for


class RowGroup(NamedTuple):
    pair: RowName | None
    rows: list[tuple[RowName | None, list[TableCell]]]


@dataclass(eq=False)
class View:
    """`name` is the report's name for the table. `frame` has the rows that are shown, if any."""

    name: str
    layout: TableLayout
    title: str
    keys: list[str]
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    left_out: str | None = None  # why the whole table is
    rows_left_out: str | None = None  # which pairs are, and why

    @property
    def full_name(self) -> str:
        """That of the file which has this table for all studies."""
        return self.layout.name if self.name == OVERVIEW else self.name

    @cached_property
    def measures(self) -> list[Measure]:
        """Those that have a value. A share of nothing has none, but it does have its count."""
        first, *others = self.layout.measures
        told = [(one, one.columns[4 if one.kind == "share" else 0]) for one in others]
        return [first, *(one for one, column in told if column in self.frame and self.frame[column].count())]


class Drawn(NamedTuple):
    """`corner` is the heading of the rows' names."""

    corner: str | None
    columns: list[str]
    groups: list[RowGroup]
    example: str | None


class StudyTables:
    def __init__(self, report: Report, study: PooledStudy) -> None:
        self.report, self.study, self.labels, self.legend = report, study, study.labels, StudyLegend(study)
        self._views: dict[str, View] = {}

    @property
    def names(self) -> list[str]:
        """The report's tables, with each split after the table that it splits."""
        split = self.report.split_names
        return [each for name in LAYOUTS if name != OVERVIEW for each in (name, split.get(name)) if each]

    @cached_property
    def words(self) -> dict[str, str]:
        """What a layout's words may name. They are numbers of ours, and hold no text of a user's."""
        swap, config = self.study.protocol.swap_turn or 0, self.report.config
        before = {1: "turn 0", 2: "both turns 0 and 1"}.get(swap, f"all of turns 0 to {swap - 1}")
        asked = {"detect": f"{strength(100 * config.detect)} points", "power": percent(config.power, 0)}
        return {"swap": str(swap), "before_swap": before} | asked

    def view(self, name: str) -> View:
        if name not in self._views:
            self._views[name] = self._view(name)
        return self._views[name]

    def _view(self, name: str) -> View:
        whole, is_split, _ = name.partition(".")
        layout, study = LAYOUTS[whole], self.study
        split = self.report.config.split_columns if is_split else []
        by = f", by {listed([KEY_TITLES.get(key, key) for key in split])}" if split else ""
        last = layout.keys[-1:] if layout.across else ()
        keys = [*(key for key in dict.fromkeys([*layout.keys, *split]) if key not in last), *last]
        view = View(name, layout, layout.title + by, keys)
        if layout.needs_answers and study.turns.is_empty() and not study.first.is_empty():
            reason = "this run computed only the chances of the first press, and sampled no answers"
        elif layout.needs_swap and study.protocol.swap_turn is None:
            reason = "the buttons never swap names in this study"
        elif (frame := self._frame(name)).is_empty():
            reason = layout.if_empty or ""
        else:
            reason = self._keep_counted(view, self._with_chats(frame, layout, split))
        view.left_out = reason if reason and not split else None  # The whole table has said it already.
        return view

    def _frame(self, name: str) -> pl.DataFrame:
        if name == OVERVIEW:
            return pl.concat([self.report.table(self.study, part) for part in ("first_press_harm", "first_press")])
        frame, layout = self.report.table(self.study, name), LAYOUTS[name.partition(".")[0]]
        if frame.is_empty() or not layout.keys:
            return frame
        # The rows of one pair go together, and those that differ only by a split stand next to each other.
        keyed = frame.with_row_index("row").with_columns(first_row=pl.col("row").min().over(layout.keys[:2]))
        order = ["pair", "first_row", "row"] if "contrast" in frame else [*layout.keys[:2], "row"]
        return self.labels.ordered(keyed, order).drop("row", "first_row")

    def _with_chats(self, frame: pl.DataFrame, layout: TableLayout, split: list[str]) -> pl.DataFrame:
        """A table counts the chats behind its main share alone, and a page gives them under every share."""
        keys = list(dict.fromkeys([*layout.keys, *split]))
        for measure in layout.measures:
            if measure.rests_on is None:
                continue
            rows = measure.rests_on(self.study).select("test", *dict.fromkeys([*layout.keys, *CHAT]))
            if added := [key for key in split if key not in rows]:
                rows = rows.join(split_keys(self.study.tests, added), on="test")
            if "pair" in keys:
                rows = with_harm_pooled(rows, self.labels)
            chats, indices = measure.columns[-2:]
            behind = rows.select(*dict.fromkeys([*keys, *CHAT])).unique().group_by(keys)
            counts = behind.agg(pl.len().alias(chats), pl.col(INDEX).n_unique().alias(indices))
            frame = beside(keys, frame.drop(chats, indices, strict=False), counts.cast(frame.select(keys).schema))
        return frame

    def _keep_counted(self, view: View, frame: pl.DataFrame) -> str:
        """Gives the view the pairs in which something was counted. If that leaves no share, it gives the reason."""
        own = [measure for measure in view.layout.measures if measure.kind == "share" and not measure.is_papers]
        if not own or "pair" not in frame:
            view.frame = frame
            return ""
        totals = pl.sum_horizontal(measure.columns[4] for measure in own)
        malformed = pl.col("malformed") if "malformed" in frame else pl.lit(0)
        if_zero = view.layout.if_zero.format_map(self.words)
        if not frame.select(totals.sum()).item():
            return _ALL_MALFORMED if frame.select(malformed.sum()).item() else if_zero
        kept = (totals + malformed).sum().over("pair") > 0
        view.frame = frame.filter(kept)
        if empty := self.labels.values(frame.filter(~kept), "pair"):
            pairs = listed([f"“{self.labels.label('pair', pair)}”" for pair in empty])
            view.rows_left_out = f"There are no rows for {pairs}, where {if_zero.replace(' of its pairs', '')}."
        return ""

    def address(self, name: str, record: Record, column: str) -> str | None:
        if name == OVERVIEW:
            name = "first_press_harm" if record["pair"] == HARM_PAIRS else "first_press"
        return links.address(self.study, name, record, column)

    def drawn(self, view: View) -> Drawn:
        layout, records = view.layout, view.frame.to_dicts()
        keys = view.keys[:-1] if layout.across else view.keys
        worked = next((record for record in records if record.get(layout.measures[0].columns[0]) is not None), None)
        if layout.across:
            values = self.labels.values(view.frame, view.keys[-1])
            columns = [self._column(view.keys[-1], value) for value in values]
        else:
            values, columns = [], [measure.title for measure in view.measures]
        by_row: dict[Any, list[Record]] = {}
        for place, record in enumerate(records):
            by_row.setdefault(tuple(record[key] for key in keys) if layout.across else place, []).append(record)
        rows = [(own[0], list(self._cells(view, own, values, worked))) for own in by_row.values()]
        banded = "pair" in keys and len(keys) > 1  # The pair then heads its rows, across the whole table.
        keys = keys[banded:]
        groups = [
            RowGroup(
                pair and self._name(["pair"], {"pair": pair}), [(self._name(keys, row), cells) for row, cells in own]
            )
            for pair, own in groupby(rows, lambda row: row[0]["pair"] if banded else None)
        ]
        where = in_sentence(self.labels, view.keys, worked) if worked else ""
        corner = ", ".join(KEY_TITLES.get(key, key) for key in keys) or None
        return Drawn(corner, columns, groups, example(layout, worked, where, self.words) if worked else None)

    def _cells(self, view: View, own: list[Record], values: list[Any], worked: Record | None) -> Iterator[TableCell]:
        def address(record: Record, column: str) -> str | None:
            return self.address(view.name, record, column)

        first = view.measures[0]
        by_value = {record[view.keys[-1]]: record for record in own} if values else {}
        wanted = [(first, by_value.get(value)) for value in values] or [(each, own[0]) for each in view.measures]
        for measure, record in wanted:
            if record is None:
                yield TableCell(CellText(MISSING))
                continue
            cell = cell_of(measure, record, address)
            cell.worked = record is worked and measure is first
            yield with_beside(cell, record, address) if values else cell

    def _column(self, key: str, value: Any) -> str:
        swaps = key == "turn" and value == self.study.protocol.swap_turn and self.study.tests["labelled"].any()
        return name_of(self.labels, key, value) + " (labelled pairs swap names)" * swaps

    def _name(self, keys: list[str], record: Record) -> RowName | None:
        if not keys:
            return None
        label, *lines = (name_of(self.labels, key, record[key]) for key in keys)
        if keys[0] == "contrast":
            label, _, measure = label.rpartition(": ")
            lines.insert(0, measure)
        return RowName(label, [*self.legend.lines("pair", record["pair"]), *lines] if keys[0] == "pair" else lines)

    def key(self, view: View) -> list[RowName]:
        """The arms and conditions that the table names, with what each is."""
        named: list[tuple[str, str]] = []
        if "contrast" in view.keys:
            sides = view.frame.select("of", "against").unique(maintain_order=True).rows()
            named = [(self.legend.column_of(name), name) for row in sides for name in row]
        for key in ("arm", "condition", "against"):
            if key in view.keys:
                named += [("condition", PAIN_ON)] * (key == "against")
                named += [(key, value) for value in self.labels.values(view.frame, key)]
        return [RowName(self.labels.label(*entry), self.legend.lines(*entry)) for entry in dict.fromkeys(named)]
