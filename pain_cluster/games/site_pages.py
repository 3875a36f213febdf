"""What the games add to the site. `pain_cluster.web.site` says what each name is for."""

from collections.abc import Sequence
from pathlib import Path

from pain_cluster.games.analysis import sources
from pain_cluster.games.analysis.report import GamesReport
from pain_cluster.games.pages import site
from pain_cluster.results.folder import RunFolder
from pain_cluster.web.templating import Link

TITLE, MENU, STATIC, AT_TOP = sources.TITLE, site.MENU, site.SCRIPTS, site.AT_TOP
READS_LOGS = False


def read(path: Path) -> sources.GamesRun:
    return sources.GamesRun.of(RunFolder(path))


def section(runs: list[sources.GamesRun], live: bool, links: Sequence[Link]) -> site.GamesSite:
    return site.GamesSite(GamesReport(runs), live, links)
