"""The two-button test's section of the site: each of its files, by path."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

from pain_cluster.buttons.analysis.published import licence, published_for
from pain_cluster.buttons.analysis.report import TABLE_NAME, Report
from pain_cluster.buttons.pages import browsing, findings, table_files
from pain_cluster.buttons.pages.chart_files import Charts, SweepCharts
from pain_cluster.buttons.pages.views import OVERVIEW, StudyTables
from pain_cluster.stats.spreadsheets import as_csv
from pain_cluster.web.static_site import Files
from pain_cluster.web.templating import GLOSSARY, Link, Menu, render

SCRIPTS = Path(__file__).with_name("static")
MENU = Menu(
    "Two-button test",
    links=(
        Link("Studies", "index.html"),
        Link("Statistics", "statistics.html"),
        Link("Findings", "findings.html"),
        Link("Every test", "tests.html"),
        Link("Progress", "live.html"),
    ),
    unlisted=(Link("One test", "test.html"), GLOSSARY),
)
_PAGES = [link.path for link in (*MENU.links, *MENU.unlisted)]
AT_TOP = re.compile("|".join([*map(re.escape, [*_PAGES, "tests.csv"]), rf"{TABLE_NAME}\.csv"]))


class Site:
    licence = staticmethod(licence)
    csv_path = staticmethod(table_files.path_of)

    def __init__(self, report: Report, live: bool = False, links: Sequence[Link] = ()) -> None:
        self.report, self.live, self.links = report, live, links
        self.read_at = datetime.now(UTC)
        self.tables = {study: StudyTables(report, study) for study in report.studies}
        self.charts = Charts(report)

    @cached_property
    def files(self) -> Files:
        files: dict[str, Callable[[], bytes]] = {path: partial(self._page, path) for path in _PAGES}
        if self.report.studies:
            # A report leaves out the tables that have no rows. A server computes none until it is asked for.
            names = self.report.names if self.live else self.report.tables()
            files |= {f"{name}.csv": partial(self._csv, name) for name in names}
            files["tests.csv"] = lambda: as_csv(self.report.answers())
        for tables in self.tables.values():
            for name in (OVERVIEW, *tables.names):
                if self.live or len(tables.view(name).frame):
                    files[table_files.path_of(tables, name)] = partial(table_files.table_csv, tables, name)
                    files[table_files.path_of(tables, name, "-key")] = partial(table_files.key_csv, tables, name)
        return {**files, **self.charts.files(), **browsing.files(self.report)}

    @property
    def curves(self) -> list[SweepCharts]:
        """Those over strength, and then those over any other number."""
        over_strength = [
            SweepCharts(name, sweep, self.charts.sweeps[name]) for name, sweep in self.report.sweeps.items()
        ]
        return [curve for curve in (*over_strength, *self.charts.curves) if curve.charts]

    def caption(self, curve: SweepCharts, pair: str) -> str:
        return next(filter(None, (self.tables[study].legend.caption(pair) for study in curve.sweep.studies)), "")

    @property
    def has_results(self) -> bool:
        return bool(self.report.studies)

    def summary(self) -> list[str]:
        studies = [f"{study.name}: {len(study.tests):,} tests" for study in self.report.studies]
        return studies + [f"Note: {note}" for note in self.report.notes()]

    def _page(self, path: str) -> bytes:
        context = {
            "site": self,
            "report": self.report,
            "findings": findings,
            "beside_paper": lambda study: not published_for(study).is_empty(),
        }
        return render(path, path, self.links, **context).encode()

    def _csv(self, name: str) -> bytes:
        return as_csv(self.report.joined(name))
