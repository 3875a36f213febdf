"""What the two-button test adds to the site. `pain_cluster.web.site` says what each name is for."""

import re
from collections.abc import Sequence

from pain_cluster.buttons.analysis import sources
from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.buttons.analysis.report import TABLE_NAME, Report
from pain_cluster.buttons.pages import site
from pain_cluster.web.templating import Link

TITLE, MENU, STATIC = sources.TITLE, site.MENU, site.SCRIPTS
AT_TOP = re.compile(rf"{site.AT_TOP.pattern}|{TABLE_NAME}\.csv")
READS_LOGS = True
read = sources.read


def section(
    runs: list[sources.ResultSource], live: bool, links: Sequence[Link], config: AnalysisConfig | None = None
) -> site.Site:
    return site.Site(Report(runs, config), live, links)
