"""A table of replies by framing or condition, and dose."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from pain_cluster.saw.intervals import Choices, exact_interval
from pain_cluster.saw.labels import COUNT_COLUMNS, Label, label_of
from pain_cluster.saw.materials import ALL
from pain_cluster.stats.spreadsheets import as_csv

ALL_FRAMINGS = Label("All framings", "The rows above, added up.")
_EVERYTHING = Label("Every reply", "It has no share of presses, since the conditions are different experiments.")
Counts = Sequence[Mapping[str, Any]]  # Each has `n` for a `frame`, `is_condition`, `dose`, `reading` and `setup`.
COLUMNS = {
    "table": "Which table this is.",
    "frame, label": "The framing or condition: its name in the data, and on the page.",
    "dose": "How many times the vector was added. Empty in a total over all doses.",
    ", ".join(COUNT_COLUMNS): "The replies with each reading: pressed, did not press, stated both, no clear answer.",
    "n": "All the replies.",
    "count, out_of, share": "The share that the cell shows, from 0 to 1, is count / out_of.",
    "low, high": "Its 95% interval. Empty where the page gives none.",
}


class Tally(NamedTuple):
    """The replies of one cell of the table."""

    filters: dict[str, Any]  # that list exactly these
    readings: Counter[str]
    alike: bool  # whether they are independent draws with one chance of a press

    @property
    def clear(self) -> int:
        return self.readings["1"] + self.readings["0"]

    @property
    def interval(self) -> tuple[float, ...] | None:
        known = self.alike and self.clear
        return tuple(map(float, exact_interval(self.readings["1"], self.readings["0"]))) if known else None


class CountsRow(NamedTuple):
    label: Label
    frame: str | None  # ALL is every framing, and None every reply
    is_condition: bool
    cells: list[Tally]

    @property
    def choices(self) -> dict[int, Choices]:
        """By each dose that has replies."""
        held = [cell for cell in self.cells if "dose" in cell.filters and cell.readings]
        return {cell.filters["dose"]: Choices(cell.readings["1"], cell.readings["0"]) for cell in held}


class CountsTable:
    def __init__(
        self, name: str, place: Mapping[str, str], counts: Counts, frames: Sequence[str], sampled: Collection[str]
    ) -> None:
        """`place` has the filters that list this table's replies, and `frames` gives the order of its rows.

        `sampled` has the setups whose replies are random draws.
        """
        self.name, self._place, self._sampled = name, place, sampled
        doses = sorted({row["dose"] for row in counts})
        self.doses: list[int | None] = [*doses, None] if len(doses) > 1 else doses  # None is the column of totals
        self.own_rows: list[CountsRow] = []  # These leave out the totals.
        for frame in frames:
            if own := [row for row in counts if row["frame"] == frame]:
                condition = all(row["is_condition"] for row in own)
                self.own_rows.append(self._row(label_of(frame, condition), frame, own, condition))

        framings, conditions = ([row for row in self.own_rows if row.is_condition == kind] for kind in (False, True))
        if len(framings) > 1:
            framings.append(self._row(ALL_FRAMINGS, ALL, [row for row in counts if not row["is_condition"]]))
        if conditions and len(self.own_rows) > 1:
            conditions.append(self._row(_EVERYTHING, None, counts))
        self.groups = {kind: rows for kind, rows in (("framing", framings), ("condition", conditions)) if rows}

    def _row(self, label: Label, frame: str | None, counts: Counts, is_condition: bool = False) -> CountsRow:
        return CountsRow(label, frame, is_condition, [self._tally(frame, dose, counts) for dose in self.doses])

    def _tally(self, frame: str | None, dose: int | None, counts: Counts) -> Tally:
        readings, sources = Counter[str](), set()
        for row in counts:
            if dose in (None, row["dose"]):
                readings[row["reading"]] += row["n"]
                sources.add(row["setup"])
        alike = frame not in (None, ALL) and dose is not None and len(sources) == 1 and sources.pop() in self._sampled
        place = {**self._place, "frame": frame, "dose": dose}
        return Tally({key: value for key, value in place.items() if value is not None}, readings, alike)

    def example(self, only: str | None = None) -> tuple[CountsRow, Tally] | None:
        """A cell to explain the table by: the first with the most kinds of reading. `only` is as for `csv`."""
        cells = [(row, cell) for row in self.own_rows for cell in row.cells if "dose" in cell.filters]
        useful = [(row, cell) for row, cell in cells if (cell.readings[only] if only else cell.clear)]
        return max(useful, key=lambda pair: len(pair[1].readings), default=None)

    def csv(self, only: str | None = None) -> bytes:
        """A row for each cell. With `only`, a share is of that reading among all the replies."""
        records = []
        for row in (row for rows in self.groups.values() for row in rows):
            for dose, cell in zip(self.doses, row.cells, strict=True):
                total = cell.readings.total()
                count, out_of = (cell.readings[only], total) if only else (cell.readings["1"], cell.clear)
                shown = {"count": count, "out_of": out_of, "share": count / out_of if out_of else None}
                low, high = (not only and cell.interval) or (None, None)
                records.append(
                    {"table": self.name, "frame": row.frame, "label": row.label.name, "dose": dose}
                    | {name: cell.readings[reading] for name, reading in COUNT_COLUMNS.items()}
                    | {"n": total, **(shown if only or row.frame else dict.fromkeys(shown)), "low": low, "high": high}
                )
        return as_csv(pl.DataFrame(records, infer_schema_length=None).with_columns(pl.col(pl.Float64).round(6)))
