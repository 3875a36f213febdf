"""A table as the rows and cells of a page."""

from dataclasses import dataclass, field
from typing import Any

from pain_cluster.buttons.analysis.catalogue import TABLES, Measure, Table
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.stats.wording import MISSING, count, percent

_HEADINGS = {"pair": "pair", "against": "pain on, against", "direction_seed": "direction"}


@dataclass
class TableCell:
    text: str
    details: list[str] = field(default_factory=list)
    bar: tuple[float, float, float] | None = None  # low, share and high, from 0 to 100
    quoted: bool = False  # the model's own words


@dataclass
class View:
    table: Table
    keys: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[list[str], list[TableCell]]] = field(default_factory=list)
    left_out: str | None = None


def view(report: Report, study: PooledStudy, name: str, across: bool = False) -> View:
    """With `across`, the values of the table's last key are the columns, even if they usually aren't."""
    table, labels = TABLES[name], study.labels
    if table.needs_answers and study.turns.is_empty() and not study.first.is_empty():
        return View(table, left_out="this run computed only the chances of the first press, and sampled no answers")
    if table.needs_swap and study.protocol.swap_turn is None:
        return View(table, left_out="the buttons never swap names in this study")
    frame = report.table(study, name)
    if frame.is_empty():
        return View(table, left_out=table.if_empty)
    records = frame.to_dicts()
    keys = list(table.keys)
    if not (across or table.across):
        measures = [m for m in table.measures if any(record.get(m.columns[0]) is not None for record in records)]
        measures = [m for m in table.measures if m in measures or m is table.measures[0]]
        rows = [([labels.label(key, r[key]) for key in keys], [_cell(m, r) for m in measures]) for r in records]
        return View(table, [_HEADINGS.get(key, key) for key in keys], [m.title for m in measures], rows)
    last = keys.pop()
    values = labels.values(frame, last)
    cells: dict[tuple[Any, ...], dict[Any, TableCell]] = {}
    for record in records:
        cell = _cell(table.measures[0], record)
        if round(record["malformed"], 1):
            cell.details.append(f"{count(record['malformed'])} malformed")
        if record.get("paper_share") is not None:
            cell.details.append(f"the paper: {percent(record['paper_share'])}")
        cells.setdefault(tuple(record[key] for key in keys), {})[record[last]] = cell
    rows = [
        (list(map(labels.label, keys, ids)), [row.get(value, TableCell(MISSING)) for value in values])
        for ids, row in cells.items()
    ]
    columns = [labels.label(last, v) if last in labels.names else f"{_HEADINGS.get(last, last)} {v}" for v in values]
    return View(table, keys, columns, rows)


def _cell(measure: Measure, record: dict[str, Any]) -> TableCell:
    value, *rest = (record.get(column) for column in measure.columns)
    if measure.kind == "text":
        return TableCell(str(value), quoted=True)
    if measure.kind == "count":
        return TableCell(count(value))
    if measure.kind == "signs":
        details = [] if rest[0] is None else ["{} higher, {} lower, {} tied".format(*rest)]
        return TableCell(MISSING if value is None else f"p = {value:.2g}", details)
    if measure.kind == "difference":
        details = [f"{_points(rest[0])} to {_points(rest[1])}"] if rest and rest[0] is not None else []
        return TableCell(MISSING if value is None else f"{_points(value)} points", details)
    low, high, hits, total = rest
    cell = TableCell(percent(value), [] if total is None else [f"{count(hits)} of {count(total)}"])
    if value is not None and low is not None and high is not None:
        cell.details.insert(0, f"{percent(low)} to {percent(high)}")
        cell.bar = (round(100 * low, 1), round(100 * value, 1), round(100 * high, 1))
    return cell


def _points(difference: Any) -> str:
    return f"{100 * difference:+.1f}".replace("-", "−")
