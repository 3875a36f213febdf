"""Rows from a table as people save it: CSV, TSV, JSON Lines or a JSON list of objects."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pain_cluster.errors import Refusal, require
from pain_cluster.inputs.delimited import read_delimited
from pain_cluster.inputs.json_text import parse_json, read_json, respelled
from pain_cluster.inputs.text import MissingColumns, exact_text, read_text, require_few_rows

DELIMITED = (".csv", ".tsv", ".txt")
_JSON_LINES = (".jsonl", ".ndjson")


@dataclass(frozen=True)
class TableRow:
    where: str  # such as "sheet.csv, row 7": the start of a message about this row
    number: int
    cells: dict[str, Any]  # every column; those asked for are spelled as they were asked for

    def text(self, column: str) -> str:
        """The cell exactly as written. It must be text, and not blank."""
        return exact_text(self.cells.get(column, ""), f"{self.where}: {column}")

    def label(self, column: str) -> str:
        """An id, a name or a yes/no, without the spaces around it. Empty for an empty cell or null."""
        value = self.cells.get(column)
        if value is None or isinstance(value, int | float):
            value = "" if value is None else str(value).lower()
        label = exact_text(value, f"{self.where}: {column}", may_be_blank=True).strip()
        # Data frames and spreadsheets write 12 as 12.0 or 12,00.
        return re.sub(r"\A([0-9]+)[.,]00?\Z", r"\1", label)


def read_table(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> list[TableRow]:
    """The rows with anything in them, at least one. All of `columns` must be there, though cells may be empty."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return listed_rows(read_json(path), path, "item", columns, optional)
    if suffix in DELIMITED:
        rows = [
            TableRow(f"{path}, row {number}", number, cells)
            for number, cells in read_delimited(path, columns, optional)
        ]
        require(rows, f"{path} has no rows under its header.")
        return rows
    require(not path.is_dir(), f"{path} is a folder. Name a file.")
    require(
        suffix in _JSON_LINES,
        f"{path}: the name must end in one of {', '.join(('.json', *_JSON_LINES, *DELIMITED))}. "
        'From a spreadsheet, save as "CSV UTF-8".',
    )
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    require_few_rows(len(lines), path)
    # Files that were joined may each bring a byte-order mark.
    records = ((number, parse_json(line.removeprefix("\ufeff"), path, number)) for number, line in lines)
    return _rows(records, f"{path}, line", columns, optional)


def listed_rows(
    items: object, path: Path, noun: str, columns: Sequence[str], optional: Sequence[str] = ()
) -> list[TableRow]:
    """The rows of a JSON list of objects, each of which messages call `noun`."""
    if not isinstance(items, list):
        raise Refusal(f"{path}: the {noun}s must be a list of objects, each with {', '.join(columns)}.")
    require(items, f"{path} has no {noun}s.")
    require_few_rows(len(items), path)
    return _rows(enumerate(items, 1), f"{path}, {noun}", columns, optional)


def _rows(
    records: Iterable[tuple[int, Any]], place: str, columns: Sequence[str], optional: Sequence[str]
) -> list[TableRow]:
    rows: list[TableRow] = []
    for number, record in records:
        where = f"{place} {number}"
        require(isinstance(record, dict), f"{where}: this must be an object with {', '.join(columns)}.")
        cells = respelled(record, [*columns, *optional], where)
        missing = [column for column in columns if column not in cells]
        if missing:
            raise MissingColumns(f"{where}: the object lacks {', '.join(missing)}.", (len(rows), -len(missing)))
        rows.append(TableRow(where, number, cells))
    return rows
