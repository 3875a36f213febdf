"""The report's `manuscript` folder: figures, tables, the methods paragraph, and a document that includes them all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.manuscript import methods
from pain_cluster.buttons.manuscript.tables import TableFile, study_tables
from pain_cluster.stats.column_chart import PRINT_FORMATS, ColumnChart
from pain_cluster.stats.escaping import as_latex, as_markdown
from pain_cluster.web.static_site import Files

_FOLDER = "manuscript"
_START = r"""% jobs.report replaces this file and those that it includes, so work on a copy of the folder.
% To compile it: pdflatex main && bibtex main && pdflatex main && pdflatex main
\documentclass{article}
\usepackage[margin=25mm]{geometry}
\usepackage{booktabs,graphicx,url}
\usepackage[round]{natbib}
\setlength{\belowcaptionskip}{6pt}
\sloppy
% Without the cm-super fonts, LaTeX would draw these two signs from a bitmap font, which journals refuse.
\renewcommand{\textdollar}{{\upshape\char36}}\renewcommand{\textasciigrave}{\`{}}
\begin{document}
\section*{Methods}
\input{methods.tex}
\bibliographystyle{plainnat}
\bibliography{references}
"""
_NO_ROWS = "This table has nothing to count in this study.\n"


@dataclass(eq=False)
class Part:
    """The figures of a sweep, or the figures and tables of a study."""

    name: str
    figures: list[ColumnChart]
    study: PooledStudy | None = None


class Manuscript:
    def __init__(self, report: Report, parts: list[Part]) -> None:
        self.report, self.parts = report, parts

    @cached_property
    def tables(self) -> dict[Part, dict[str, TableFile]]:
        """Each part's, by the stem of their files."""
        return {part: study_tables(self.report, part.study, part.name) if part.study else {} for part in self.parts}

    def files(self) -> Files:
        paragraph = dict(methods.files(self.report))
        if not self.parts:
            return paragraph
        files: dict[str, Callable[[], bytes]] = {
            "main.tex": lambda: "\n".join(self._latex()).encode(),
            "main.md": lambda: "\n".join(self._markdown(paragraph[f"{_FOLDER}/methods.md"]().decode())).encode(),
        }
        for part in self.parts:
            for stem, file in self.tables[part].items():
                files |= {f"tables/{stem}.{kind}": partial(_table_file, file, kind) for kind in ("tex", "md")}
            for chart in part.figures:
                files |= {f"figures/{chart.name}.{kind}": partial(chart.print_image, kind) for kind in PRINT_FORMATS}
        return {f"{_FOLDER}/{path}": make for path, make in files.items()} | paragraph

    def _latex(self) -> Iterator[str]:
        """Pages are cleared often, since LaTeX stops when too many floats are waiting for a place."""
        yield _START
        for part in self.parts:
            yield rf"\clearpage\section*{{{as_latex(part.name)}}}"
            for place, chart in enumerate(part.figures):
                yield "\\clearpage\n" * (place > 0 and place % 8 == 0) + _figure(chart)
            if self.tables[part]:
                yield r"\clearpage"
            yield from (rf"\input{{tables/{stem}.tex}}" for stem in self.tables[part])
            yield ""
        yield "\\end{document}\n"

    def _markdown(self, paragraph: str) -> Iterator[str]:
        yield f"# Methods\n\n{paragraph}"
        for part in self.parts:
            yield f"# {as_markdown(part.name)}\n"
            for chart in part.figures:
                yield f"![](figures/{chart.name}.png)\n\n{as_markdown(_caption(chart))}\n"
            yield from (table.markdown() for file in self.tables[part].values() for table in file())


def _table_file(file: TableFile, kind: str) -> bytes:
    text = "\n".join(table.latex() if kind == "tex" else table.markdown() for table in file())
    return (text or "% " * (kind == "tex") + _NO_ROWS).encode()


def _caption(chart: ColumnChart) -> str:
    return f"{chart.description}. {chart.panels.caption}"


def _figure(chart: ColumnChart) -> str:
    lines = [
        r"\begin{figure}[!htp]\centering",
        rf"\includegraphics{{figures/{chart.name}.pdf}}",
        rf"\caption{{{as_latex(_caption(chart))}}}\label{{fig:{chart.name}}}",
        r"\end{figure}",
    ]
    return "\n".join(lines)
