"""What the two-button test adds to the site. `pain_cluster.web.server` says what each name is for."""

from collections.abc import Sequence
from pathlib import Path

from pain_cluster.buttons.analysis import sources
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.pages import site
from pain_cluster.web.static_site import Files
from pain_cluster.web.templating import Link

NAVIGATION, STATIC = site.NAVIGATION, site.SCRIPTS


class LivePages:
    def __init__(self, runs: Sequence[str | Path], links: Sequence[Link]) -> None:
        self._runs, self._links = runs, links
        self._read: dict[Path, tuple[object, sources.ResultSource]] = {}
        self._site = site.Site(Report([]), live=True, links=links)

    def files(self) -> Files:
        """Reads again only the runs that have changed."""
        paths = sources.find(self._runs)
        versions = {path: sources.version(path) for path in paths}
        unchanged = {path: known for path, known in self._read.items() if known[0] == versions.get(path)}
        if not len(unchanged) == len(versions) == len(self._read):
            read = {path: unchanged.get(path) or (version, sources.read(path)) for path, version in versions.items()}
            self._site = site.Site(Report([read[path][1] for path in paths]), live=True, links=self._links)
            self._read = read
        return self._site.files
