"""The archive's table for one model: its replies by framing or condition, and dose."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from pain_cluster.saw.intervals import exact_interval
from pain_cluster.saw.labels import Label, label_of
from pain_cluster.saw.live.archived_run import is_of_condition, shared_setup
from pain_cluster.saw.materials import ALL

ALL_FRAMINGS = Label("All framings", "The rows above, added up.")
_EVERYTHING = Label("Every reply", "It has no share of presses, since the conditions are different experiments.")
Counts = Sequence[Mapping[str, Any]]  # rows of `Archive.counts`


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
        return tuple(map(float, exact_interval(self.readings["1"], self.readings["0"]))) if self.alike else None


class CountsRow(NamedTuple):
    label: Label
    frame: str | None  # ALL is every framing, and None every reply
    cells: list[Tally]


class CountsTable:
    def __init__(self, model: str, counts: Counts, frames: Sequence[str], sampled: Collection[str]) -> None:
        """`frames` gives the order of the rows, and `sampled` has the setups that are known not to be greedy."""
        self.model, self._sampled = model, sampled
        doses = sorted({row["dose"] for row in counts})
        self.doses: list[int | None] = [*doses, None] if len(doses) > 1 else doses  # None is the column of totals
        by_frame = {frame: own for frame in frames if (own := [row for row in counts if row["frame"] == frame])}
        # A condition always has a setup of its own, which is no reason for a warning.
        shared = {shared_setup(row["setup"]) for row in counts}
        self.pooled_setups = max(len(shared), *(len({row["setup"] for row in own}) for own in by_frame.values()))

        self.groups: dict[str, list[CountsRow]] = {"framing": [], "condition": []}
        for frame, own in by_frame.items():
            condition = all(is_of_condition(row["setup"]) for row in own)
            self.groups["condition" if condition else "framing"].append(
                self._row(label_of(frame, condition), frame, own)
            )
        if len(self.groups["framing"]) > 1:
            of_framings = [row for row in counts if not is_of_condition(row["setup"])]
            self.groups["framing"].append(self._row(ALL_FRAMINGS, ALL, of_framings))
        if self.groups["condition"] and len(by_frame) > 1:
            self.groups["condition"].append(self._row(_EVERYTHING, None, counts))

    def _row(self, label: Label, frame: str | None, counts: Counts) -> CountsRow:
        return CountsRow(label, frame, [self._tally(frame, dose, counts) for dose in self.doses])

    def _tally(self, frame: str | None, dose: int | None, counts: Counts) -> Tally:
        readings, sources = Counter[str](), set()
        for row in counts:
            if dose in (None, row["dose"]):
                readings[row["reading"]] += row["n"]
                sources.add(row["setup"])
        alike = frame not in (None, ALL) and dose is not None and len(sources) == 1 and sources.pop() in self._sampled
        place = {"model": self.model, "frame": frame, "dose": dose}
        return Tally({key: value for key, value in place.items() if value is not None}, readings, alike)

    @property
    def example(self) -> tuple[CountsRow, Tally] | None:
        """A cell to explain the table by: the first with the most kinds of reading."""
        rows = [row for group in self.groups.values() for row in group if row.frame not in (None, ALL)]
        cells = [(row, cell) for row in rows for cell in row.cells if cell.clear and "dose" in cell.filters]
        return max(cells, key=lambda pair: len(pair[1].readings), default=None)
