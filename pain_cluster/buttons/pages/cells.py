"""One measure of one row of a table, as the lines of a cell."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pain_cluster.buttons.analysis.layout import Measure
from pain_cluster.stats.wording import MISSING, count, counted, p_value, percent, points

Record = dict[str, Any]
Address = Callable[[Record, str], str | None]  # where the tests are listed that a row counts in a column
_FEW_INDICES = 10  # Below this, their number says more about an interval's width than that of the chats does.


class CellText(NamedTuple):
    text: str
    address: str | None = None


@dataclass
class TableCell:
    value: CellText
    lines: list[list[CellText]] = field(default_factory=list)
    bar: tuple[float, ...] | None = None  # low, share and high, from 0 to 100
    quoted: bool = False  # the model's own words
    worked: bool = False  # It is the table's example.

    def add(self, text: str, address: str | None = None) -> None:
        self.lines.append([CellText(text, address)])


def cell_of(measure: Measure, record: Record, address: Address) -> TableCell:
    column, *others = measure.columns
    value = record.get(column)
    match measure.kind:
        case "text":
            return TableCell(CellText(str(value)), quoted=True)
        case "count":
            return TableCell(CellText(count(value), address(record, column)))
        case "share":
            return _share(measure, record, address)
        case "side":
            return _side(measure, record, address)
        case "needed":
            return _needed(value, record[others[0]], record.get("cannot_tell") if len(others) > 2 else None)
    if value is None:
        return TableCell(CellText(MISSING))
    if measure.kind == "difference":
        return _difference(measure, record, address)
    cell = TableCell(CellText(p_value(value)))
    if measure.kind == "signs":
        higher, lower, tied = (
            CellText(f"{count(record[column])} {word}", address(record, column))
            for column, word in zip(others, ("higher", "lower", "tied"), strict=True)
        )
        cell.lines.append([higher, CellText(", "), lower, CellText(", "), tied])
    return cell


def with_beside(cell: TableCell, record: Record, address: Address) -> TableCell:
    """For a table whose columns are the values of a key, and which so has no column for these."""
    if round(record["malformed"], 1):
        cell.add(f"{count(record['malformed'])} malformed", address(record, "malformed"))
    if record.get("paper_share") is not None:
        cell.add(f"the paper: {percent(record['paper_share'])}")
    return cell


def _share(measure: Measure, record: Record, address: Address) -> TableCell:
    share, low, high, hits, total = map(record.get, measure.columns[:5])
    cell = TableCell(CellText(percent(share)))
    if share is not None and low is not None and high is not None:
        cell.add(f"{percent(low)} to {percent(high)}")
        cell.bar = tuple(round(100 * end, 1) for end in (low, share, high))
    if total:
        of_hits, of_total = (address(record, column) for column in measure.columns[3:5])
        cell.lines.append([CellText(count(hits), of_hits), CellText(" of "), CellText(count(total), of_total)])
        _add_chats(cell, measure, record, address)
    elif total is not None:
        cell.add("none to count")
    return cell


def _difference(measure: Measure, record: Record, address: Address) -> TableCell:
    column, *others = measure.columns
    cell = TableCell(CellText(f"{points(record[column])} points", address(record, column)))
    if others:
        low, high = (record[end] for end in others[:2])
        if low is not None:
            cell.add(f"{points(low)} to {points(high)}")
        _add_chats(cell, measure, record, address)
    return cell


def _add_chats(cell: TableCell, measure: Measure, record: Record, address: Address) -> None:
    chats, indices = measure.columns[-2:]
    if not record.get(chats):
        return
    cell.add(counted(record[chats], "chat"), address(record, chats))
    if record[indices] == 1 or record[indices] < min(record[chats], _FEW_INDICES):
        cell.add(counted(record[indices], "chat index", "chat indices"), address(record, indices))
    if record[indices] == 1:
        cell.add("so no interval")


def _side(measure: Measure, record: Record, address: Address) -> TableCell:
    share, tests, malformed, left_out = measure.columns
    cell = TableCell(CellText(percent(record[share])))
    cell.add(f"in {counted(record[tests], 'test')}", address(record, tests))
    if number := round(record[malformed], 1):
        cell.add(f"{count(int(number) if number % 1 == 0 else number)} malformed", address(record, malformed))
    if record[left_out]:
        cell.add(f"{count(record[left_out])} unpaired, left out", address(record, left_out))
    return cell


def _needed(indices: int | None, chats: int, why_not: str | None) -> TableCell:
    if indices is None:
        return TableCell(CellText("can't tell"), [[CellText(why_not)]] if why_not else [])
    return TableCell(CellText(f"{count(chats)} chats"), [[CellText(f"{count(indices)} chat indices")]])
