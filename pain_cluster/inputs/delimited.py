"""Finds the header and the rows in CSV or TSV."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pain_cluster.errors import Refusal, require
from pain_cluster.inputs.text import LONGEST_TEXT, MissingColumns, plain_name, read_text, require_few_rows

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines
_MOST_COLUMNS = 16_384  # as in Excel
_SPREADSHEET_ERRORS = {"#NAME?", "#VALUE!", "#REF!", "#ERROR!", "#DIV/0!"}
_QUOTING = "Put the whole cell in double quotes, and write each double quote inside it twice."


class _Header(NamedTuple):
    line: int  # from 0
    delimiter: str
    cells: list[str]


def read_delimited(path: Path, columns: Sequence[str], optional: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """Each row's number, as a spreadsheet shows it, and its cells by column."""
    lines = io.StringIO(read_text(path))
    top = list(islice(lines, _HEADER_WITHIN))
    header = _find_header(top, columns, path)
    names = _column_names(header, [*columns, *optional], path)
    # Spaces belong to the text, unless the header shows that they are how the file was typed.
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:] if cell)
    title = "".join(top[: header.line])
    require(len(title) <= LONGEST_TEXT, f"{path}: the title is over the limit of {LONGEST_TEXT:,} characters.")
    above = list(csv.reader(top[: header.line], delimiter=header.delimiter))
    for number, cells in enumerate(above, 1):
        require(
            sum(bool(cell.strip()) for cell in cells) < max(len(columns), 2),
            f"{path}, row {number}: this may be data, but it is above the header. Move it below, or delete it.",
        )
    reader = csv.reader(
        chain(top[header.line :], lines), delimiter=header.delimiter, skipinitialspace=spaced, strict=True
    )
    rows = []
    headings = [_heading(cell) for cell in header.cells[: len(names)]]
    for number, cells in _numbered(reader, len(above) + 1, path):
        # Files that were joined repeat their header.
        if "".join(cells).strip() and not _repeats(cells, headings):
            rows.append((number, cells))
            require_few_rows(len(rows), path)
    even = len(rows) > 1 and len({len(cells) for _, cells in rows}) == 1
    for number, cells in rows:
        # A stray delimiter pushes text into the next column, and what spills over the edge may be an empty cell.
        last_is_sound = names[-1] in columns and len(cells) >= len(names) and cells[len(names) - 1].strip()
        if "".join(cells[len(names) :]).strip() or (len(cells) > len(header.cells) and not (even or last_is_sound)):
            raise Refusal(
                f"{path}, row {number}: more cells than the header's {len(names)} columns. "
                f"Does a cell hold {header.delimiter!r}? {_QUOTING}"
            )
    return [(number, _by_column(cells, names, columns, f"{path}, row {number}")) for number, cells in rows]


def _find_header(top: list[str], columns: Sequence[str], path: Path) -> _Header:
    wanted = {plain_name(column) for column in columns}
    best, found = _Header(0, ",", []), set[str]()
    for line in range(len(top)):
        for delimiter in _DELIMITERS:
            try:
                cells = next(csv.reader(top[line:], delimiter=delimiter))
            except csv.Error:
                continue
            present = wanted & {_heading(cell) for cell in cells[:_MOST_COLUMNS]}
            if present == wanted:
                return _Header(line, delimiter, cells)
            if len(present) > len(found):
                best, found = _Header(line, delimiter, cells), present
    needed = ", ".join(columns)
    missing = [column for column in columns if plain_name(column) not in found]
    fault = f"{path}, row {best.line + 1}: the header lacks {', '.join(missing)}. The columns needed are {needed}."
    if not found:
        fault = f"{path} has no header in its first {_HEADER_WITHIN} lines. One row must name the columns {needed}."
    raise MissingColumns(fault, (0, -len(missing)))


def _column_names(header: _Header, known: Sequence[str], path: Path) -> list[str]:
    require(len(header.cells) <= _MOST_COLUMNS, f"{path} is over the limit of {_MOST_COLUMNS:,} columns.")
    spelling = {plain_name(name): name for name in known}
    names = [spelling.get(_heading(cell), cell.strip()) for cell in header.cells]
    for name in known:
        require(names.count(name) < 2, f"{path}, row {header.line + 1}: the header has the column {name} twice.")
    while not names[-1]:
        names.pop()
    return names


def _numbered(reader: Iterator[list[str]], number: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    try:
        next(reader)  # the header
        number += 1
        for cells in reader:
            yield number, cells
            number += 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is over the limit of {LONGEST_TEXT:,} characters, or its opening quote is never closed."
        else:
            cause = f"a cell starts with a double quote but doesn't end with one. {_QUOTING}"
        raise Refusal(f"{path}, row {number}: {cause}") from error


def _heading(cell: str) -> str:
    return plain_name(cell).strip('"')  # quotes stay in a cell when a space comes before them


def _repeats(cells: list[str], headings: list[str]) -> bool:
    return len(cells) >= len(headings) and all(_heading(a) == b for a, b in zip(cells, headings, strict=False))


def _by_column(cells: list[str], names: list[str], columns: Sequence[str], where: str) -> dict[str, str]:
    row = dict.fromkeys(columns, "") | dict(zip(names, cells, strict=False))
    for column in columns:
        if row[column] in _SPREADSHEET_ERRORS:
            raise Refusal(
                f"{where}: {column} is {row[column]}, a spreadsheet's error. If its text was taken for a formula, "
                "format the cell as text and type it again."
            )
    return row
