"""A table for a manuscript, as LaTeX and as Markdown. The LaTeX needs only the booktabs package."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from pain_cluster.stats.column_chart import width_of, wrapped
from pain_cluster.stats.escaping import as_latex, as_markdown

Lines = Sequence[str]  # of one cell
# Widths are in inches of the charts' type, which is about a sixth wider than LaTeX's at the same size.
_COLUMN, _PAGE, _BETWEEN = 4.1, 5.5, 0.1
_NAME, _HEADING, _PROSE = 1.1, 0.9, 2.0
_MOST_LINES = 40  # A float can't run over two pages.


class PrintRow(NamedTuple):
    name: str
    cells: Sequence[Lines]
    group: str = ""  # In LaTeX it is a heading over its rows, and in Markdown a column.


@dataclass
class PrintTable:
    """`headings` start with that of the rows' names. Cells are numbers, unless they are `prose`, which is wrapped."""

    name: str
    caption: str
    headings: list[str]
    rows: list[PrintRow]
    groups: str = ""  # what the rows' groups are
    prose: bool = False

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return f"| {' | '.join(cells[not self.groups :])} |"

        rules = ["---", "---", *["---" if self.prose else "---:"] * (len(self.headings) - 1)]
        texts = [
            [self.groups, *self.headings],
            *([row.group, row.name, *map(" ".join, row.cells)] for row in self.rows),
        ]
        headings, *rows = (line(list(map(as_markdown, cells))) for cells in texts)
        return "\n".join([as_markdown(self.caption), "", headings, line(rules), *rows, ""])

    def latex(self) -> str:
        """One float, or several if the table is too wide or too long for a page."""
        headings = [_broken(heading, _PROSE if self.prose else _HEADING) for heading in self.headings]
        rows = [row._replace(cells=[_broken(row.name, _NAME), *map(self._fitted, row.cells)]) for row in self.rows]
        columns = zip(headings, *(row.cells for row in rows), strict=True)
        widths = [_BETWEEN + max(width_of("\n".join(cell)) for cell in column) for column in columns]
        floats: list[str] = []
        for places in _column_blocks(widths):
            width = sum(widths[place] for place in places)
            kind = "table" if width <= _COLUMN else "table*"
            for block in _row_blocks([row._replace(cells=[row.cells[place] for place in places]) for row in rows]):
                caption = rf"\caption{{{as_latex(self.caption)}}}\label{{tab:{self.name}}}"
                lines = [
                    rf"\begin{{{kind}}}[tp]",
                    rf"\caption{{Table~\ref{{tab:{self.name}}}, continued.}}" if floats else caption,
                    r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
                    *self._tabular([headings[place] for place in places], block, width),
                    rf"\end{{{kind}}}",
                ]
                floats.append("\n".join(lines) + "\n")
        return "\n".join(floats)

    def _fitted(self, cell: Lines) -> Lines:
        return _broken(" ".join(cell), _PROSE) if self.prose else cell

    def _tabular(self, headings: list[Lines], rows: list[PrintRow], width: float) -> Iterator[str]:
        yield rf"\begin{{tabular}}{{@{{}}l{('l' if self.prose else 'r') * (len(headings) - 1)}@{{}}}}"
        yield r"\toprule"
        depth = max(map(len, headings))
        yield from _lines([[""] * (depth - len(heading)) + list(heading) for heading in headings])
        yield r"\midrule"
        spaced = any(len(cell) > 1 for row in rows for cell in row.cells[1:])
        for before, row in zip([None, *rows], rows, strict=False):
            opens = row.group != (before.group if before else "")
            if before and (opens or spaced):
                yield r"\addlinespace" if opens else r"\addlinespace[2pt]"
            for line in _broken(row.group, width) if opens else ():
                yield rf"\multicolumn{{{len(headings)}}}{{@{{}}l}}{{\itshape {as_latex(line)}}} \\"
            yield from _lines(row.cells)
        yield from (r"\bottomrule", r"\end{tabular}")


def _broken(text: str, width: float) -> Lines:
    """A character that LaTeX lacks is written as its number, which takes more room."""
    spelled = (f"[U+{ord(c):04X}]" if "U+" in as_latex(c) else c for c in unicodedata.normalize("NFC", text))
    return wrapped("".join(spelled), width).splitlines() or [""]


def _lines(cells: Sequence[Lines]) -> Iterator[str]:
    for texts in zip_longest(*cells, fillvalue=""):
        # LaTeX would take a star at the start for part of the command that ends the line before.
        yield "{}" * texts[0].startswith("*") + " & ".join(map(as_latex, texts)) + r" \\"


def _column_blocks(widths: list[float]) -> Iterator[list[int]]:
    """Each block starts with the rows' names."""
    block = [0]
    for place in range(1, len(widths)):
        if block[1:] and sum(widths[each] for each in [*block, place]) > _PAGE:
            yield block
            block = [0]
        block.append(place)
    yield block


def _row_blocks(rows: list[PrintRow]) -> Iterator[list[PrintRow]]:
    block: list[PrintRow] = []
    for row in rows:
        longer = [*block, row]
        lines = sum(max(map(len, each.cells)) for each in longer) + 2 * len({each.group for each in longer})
        if block and lines > _MOST_LINES:
            yield block
            block = []
        block.append(row)
    yield block
