"""The games' section of the site: each of its files, by path."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pain_cluster.games.analysis.figures import FIGURES
from pain_cluster.games.analysis.report import TABLES, GamesReport
from pain_cluster.games.pages import browsing, downloads
from pain_cluster.games.pages.chart import first_choice_chart
from pain_cluster.games.pages.methods import games_paragraph
from pain_cluster.games.pages.views import StudyView
from pain_cluster.games.rules import ARMS, GAMES
from pain_cluster.stats.drawing import FORMATS
from pain_cluster.stats.methods.paragraph import methods_files
from pain_cluster.stats.spreadsheets import as_csv
from pain_cluster.web.data_scripts import script
from pain_cluster.web.static_site import Files
from pain_cluster.web.templating import Link, Menu, render

SCRIPTS = Path(__file__).with_name("static")
MENU = Menu(
    "Games",
    links=(Link("Results", "games.html"), Link("Every match", "matches.html")),
    unlisted=(Link("One match", "match.html"),),
)
_PAGES = [link.path for link in (*MENU.links, *MENU.unlisted)]
_LISTED = [*_PAGES, *(f"games-{name}.csv" for name in (*TABLES, "columns"))]
AT_TOP = re.compile("|".join([*map(re.escape, _LISTED), rf"games-({'|'.join(GAMES)})-[a-z0-9.-]+\.html"]))


class GamesSite:
    def __init__(self, report: GamesReport, live: bool = False, links: Sequence[Link] = ()) -> None:
        self.report, self.live, self.links = report, live, links
        self.read_at = datetime.now(UTC)
        self.views = [StudyView(study) for study in report.studies]
        self.charts = {study: first_choice_chart(study) for study in report.studies}

    @property
    def has_results(self) -> bool:
        return bool(self.report.studies)

    def summary(self) -> list[str]:
        studies = [f"The games of {study.name}: {len(study.matches):,} matches" for study in self.report.studies]
        return studies + [f"Note: {note}" for note in self.report.notes()]

    @cached_property
    def files(self) -> Files:
        files: dict[str, Callable[[], bytes]] = {path: partial(self._page, path, path) for path in _PAGES}
        data: dict[str, Callable[[], dict[str, Any]]] = {"data/games.js": partial(browsing.studies, self.report)}
        if self.has_results:
            files |= {f"games-{name}.csv": partial(self._csv, name) for name in TABLES}
            files["games-columns.csv"] = downloads.columns
        for view in self.views:
            files |= self._of_study(view)
            data |= browsing.data_of(view.study)
        return files | {path: partial(script, path, make) for path, make in data.items()}

    def _of_study(self, view: StudyView) -> Files:
        study, chart = view.study, self.charts[view.study]
        files: dict[str, Callable[[], bytes]] = {
            f"charts/{chart.name}.{kind}": partial(chart.image, kind) for kind in FORMATS
        }
        files |= methods_files(partial(games_paragraph, study), f"games-{study.slug}-")
        for game in view.games:
            files[view.page_of(game)] = partial(self._page, "game.html", view.page_of(game), view=view, game=game)
        return files | {view.csv(name): partial(downloads.table_csv, view, name) for name in view.tables}

    def _page(self, template: str, path: str, **context: object) -> bytes:
        return render(
            template, path, self.links, site=self, games=GAMES, arms=ARMS, figures=FIGURES, **context
        ).encode()

    def _csv(self, name: str) -> bytes:
        return as_csv(self.report.table(name))

    def licences(self) -> list[tuple[str, str | None]]:
        """Each model's, as its runs recorded it."""
        players = (run.description["settings"].get("players", {}) for run in self.report.runs)
        recorded = {name: player["model"]["licence"] for own in players for name, player in own.items()}
        names = dict.fromkeys(name for study in self.report.studies for name in study.strengths)
        return [(name, recorded.get(name)) for name in names]
