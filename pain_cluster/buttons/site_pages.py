"""What the two-button test adds to the site. `pain_cluster.web.site` says what each name is for."""

from collections.abc import Sequence

from pain_cluster.buttons.analysis import sources
from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.pages import site
from pain_cluster.web.templating import Link

TITLE, MENU, STATIC, AT_TOP = sources.TITLE, site.MENU, site.SCRIPTS, site.AT_TOP
READS_LOGS = True
read = sources.read


def section(
    runs: list[sources.ResultSource], live: bool, links: Sequence[Link], config: AnalysisConfig | None = None
) -> site.Site:
    return site.Site(Report(runs, config), live, links)
