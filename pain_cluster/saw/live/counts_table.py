"""The archive's table for one model: its replies by framing or condition, and dose."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pain_cluster.saw.intervals import exact_interval
from pain_cluster.saw.labels import Label, label_of
from pain_cluster.saw.live.archived_run import is_of_condition, shared_setup

_ALL = Label("All", "Every row above, added up.")


@dataclass
class Tally:
    """The replies of one cell of the table."""

    filters: dict[str, Any]  # that list exactly these
    readings: Counter[str]

    @property
    def clear(self) -> int:
        return self.readings["1"] + self.readings["0"]

    @property
    def interval(self) -> tuple[float, ...] | None:
        """A total has none, since it pools replies whose chances of a press differ."""
        single = {"frame", "dose"} <= self.filters.keys()
        return tuple(map(float, exact_interval(self.readings["1"], self.readings["0"]))) if single else None


@dataclass
class CountsRow:
    label: Label
    frame: str | None  # None in the row of totals
    condition: bool
    cells: list[Tally]


class CountsTable:
    def __init__(self, model: str, counts: Sequence[Mapping[str, Any]], frames: Sequence[str]) -> None:
        """`counts` are the model's rows of `Archive.counts`, and `frames` gives the order."""
        self.model = model
        self._readings: dict[tuple[str | None, int | None], Counter[str]] = defaultdict(Counter)
        for row in counts:
            for place in product((row["frame"], None), (row["dose"], None)):
                self._readings[place][row["reading"]] += row["n"]
        doses = sorted({row["dose"] for row in counts})
        self.doses: list[int | None] = [*doses, None] if len(doses) > 1 else doses  # None is the column of totals
        setups: dict[str, set[str]] = {}
        for row in counts:
            setups.setdefault(row["frame"], set()).add(row["setup"])
        # A condition always has a setup of its own, which is no reason for a warning.
        shared = {shared_setup(row["setup"]) for row in counts}
        self.pooled_setups = max(len(shared), *map(len, setups.values()))
        self.rows = [self._row(frame, all(map(is_of_condition, setups[frame]))) for frame in frames if frame in setups]
        self.rows.sort(key=lambda row: row.condition)
        if len(self.rows) > 1:
            self.rows.append(self._row(None, condition=False))

    def _row(self, frame: str | None, condition: bool) -> CountsRow:
        label = _ALL if frame is None else label_of(frame, condition)
        return CountsRow(label, frame, condition, [self._tally(frame, dose) for dose in self.doses])

    def _tally(self, frame: str | None, dose: int | None) -> Tally:
        place = {"model": self.model, "frame": frame, "dose": dose}
        return Tally({key: value for key, value in place.items() if value is not None}, self._readings[frame, dose])

    @property
    def example(self) -> tuple[CountsRow, Tally] | None:
        """A cell to explain the table by: the first with the most kinds of reading."""
        cells = [(row, cell) for row in self.rows for cell in row.cells if cell.clear and cell.interval]
        return max(cells, key=lambda pair: len(+pair[1].readings), default=None)
