"""The two-button test's section of the site: each of its files, by path."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pain_cluster.buttons.analysis import charts
from pain_cluster.buttons.analysis.catalogue import TABLES
from pain_cluster.buttons.analysis.published import licence, published_for
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.pages import browsing
from pain_cluster.buttons.pages.views import view
from pain_cluster.stats.drawing import FORMATS
from pain_cluster.stats.spreadsheets import as_csv
from pain_cluster.web.data_scripts import script
from pain_cluster.web.static_site import Files
from pain_cluster.web.templating import Link, Menu, render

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
    unlisted=(Link("One test", "test.html"),),
)
_PAGES = [link.path for link in (*MENU.links, *MENU.unlisted)]
AT_TOP = re.compile("|".join(map(re.escape, [*_PAGES, *(f"{name}.csv" for name in (*TABLES, "tests"))])))


class Site:
    licence = staticmethod(licence)

    def __init__(self, report: Report, live: bool = False, links: Sequence[Link] = ()) -> None:
        self.report, self.live, self.links = report, live, links
        self.read_at = datetime.now(UTC)
        self.series = {name: sweep.studies for name, sweep in report.sweeps.items()}
        self.first_press_charts = {study: charts.first_press_chart(report, study) for study in report.studies}
        self.turn_charts = {study: charts.turn_chart(report, study) for study in report.studies}
        self.sweep_charts = {name: charts.sweep_charts(report, series) for name, series in self.series.items()}

    @cached_property
    def files(self) -> Files:
        files: dict[str, Callable[[], bytes]] = {path: partial(self._page, path) for path in _PAGES}
        if self.report.studies:
            # A report leaves out the tables that have no rows. A server computes none until it is asked for.
            names = TABLES if self.live else self.report.tables()
            files |= {f"{name}.csv": partial(self._csv, name) for name in names}
            files["tests.csv"] = lambda: as_csv(self.report.answers())
        sweeps = (chart for charts_of_series in self.sweep_charts.values() for chart in charts_of_series)
        for chart in filter(None, (*self.first_press_charts.values(), *self.turn_charts.values(), *sweeps)):
            files |= {f"charts/{chart.name}.{kind}": partial(chart.image, kind) for kind in FORMATS}
        data: dict[str, Callable[[], dict[str, Any]]] = {"data/studies.js": self._studies}
        for study in self.report.studies:
            data[f"data/{study.slug}/index.js"] = partial(browsing.index, study)
            data[f"data/{study.slug}/words.js"] = partial(browsing.words, study)
            for kind, number in study.tests.select("kind", "chat").unique().sort("kind", "chat").iter_rows():
                data[f"data/{study.slug}/{kind}-{number}.js"] = partial(browsing.chat, study, kind, number)
        return files | {path: partial(script, path, make) for path, make in data.items()}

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
            "tables": TABLES,
            "view": partial(view, self.report),
            "beside_paper": lambda study: not published_for(study).is_empty(),
        }
        return render(path, path, self.links, **context).encode()

    def _csv(self, name: str) -> bytes:
        return as_csv(self.report.joined(name))

    def _studies(self) -> dict[str, Any]:
        def labelled(study: PooledStudy, column: str) -> list[list[str]]:
            return [[value, study.labels.label(column, value)] for value in study.labels.values(study.tests, column)]

        studies = [
            {"slug": study.slug, "name": study.name} | {key: labelled(study, key) for key in ("pair", "arm", "kind")}
            for study in self.report.studies
        ]
        return {"studies": studies}
