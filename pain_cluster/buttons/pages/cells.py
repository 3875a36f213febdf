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
    rest = [record.get(other) for other in others]
    if measure.kind == "difference":
        return _difference(value, *rest)
    cell = TableCell(CellText(p_value(value)))
    if measure.kind == "signs":
        cell.add("{} higher, {} lower, {} tied".format(*rest))
    return cell


def with_beside(cell: TableCell, record: Record, address: Address) -> TableCell:
    """For a table whose columns are the values of a key, and which so has no column for these."""
    if round(record["malformed"], 1):
        cell.add(f"{count(record['malformed'])} malformed", address(record, "malformed"))
    if record.get("paper_share") is not None:
        cell.add(f"the paper: {percent(record['paper_share'])}")
    return cell


def _share(measure: Measure, record: Record, address: Address) -> TableCell:
    share, low, high, hits, total, chats, indices = map(record.get, measure.columns)
    cell = TableCell(CellText(percent(share)))
    if share is not None and low is not None and high is not None:
        cell.add(f"{percent(low)} to {percent(high)}")
        cell.bar = tuple(round(100 * end, 1) for end in (low, share, high))
    if total:
        of_hits, of_total = (address(record, column) for column in measure.columns[3:5])
        cell.lines.append([CellText(count(hits), of_hits), CellText(" of "), CellText(count(total), of_total)])
        _add_chats(cell, chats, indices)
    elif total is not None:
        cell.add("none to count")
    return cell


def _difference(
    value: float, low: float | None = None, high: float | None = None, chats: int | None = None, indices: Any = None
) -> TableCell:
    cell = TableCell(CellText(f"{points(value)} points"))
    if low is not None and high is not None:
        cell.add(f"{points(low)} to {points(high)}")
    _add_chats(cell, chats, indices)
    return cell


def _add_chats(cell: TableCell, chats: int | None, indices: Any) -> None:
    if not chats:
        return
    cell.add(counted(chats, "chat"))
    if indices == 1:
        cell.add("1 chat index, so")
        cell.add("no interval")
    elif indices < min(chats, _FEW_INDICES):
        cell.add(f"{indices} chat indices")


def _side(measure: Measure, record: Record, address: Address) -> TableCell:
    share, tests, malformed, left_out = measure.columns
    cell = TableCell(CellText(percent(record[share])))
    cell.add(f"in {counted(record[tests], 'test')}", address(record, tests))
    if number := round(record[malformed], 1):
        cell.add(f"{count(int(number) if number % 1 == 0 else number)} malformed", address(record, malformed))
    if record[left_out]:
        cell.add(f"{count(record[left_out])} unpaired, left out", address(record, left_out))
    return cell


def _needed(of_a_kind: int | None, in_all: int | None, why_not: str | None) -> TableCell:
    if of_a_kind is None:
        return TableCell(CellText("can't tell"), [[CellText(why_not)]] if why_not else [])
    return TableCell(CellText(f"{count(of_a_kind)} of each kind"), [[CellText(f"{count(in_all)} in all")]])
