"""The whole site: a section for each experiment that has pages, and what they share.

An experiment's `site_pages` module has:

- `TITLE`, its name within a sentence, and `MENU`, its links;
- `STATIC`, the folder of its scripts and styles, and `AT_TOP`, a pattern of its files outside the site's folders;
- `READS_LOGS`, which says whether a file among the runs is its own;
- `read(path)`, which gives what it needs of one run, and `section(sources, live, links)`, a `Section` of those.
  If `jobs.report` has settings for the experiment, `section` takes them as a fourth argument.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Protocol

from pain_cluster.errors import require
from pain_cluster.experiments import supplied
from pain_cluster.web.runs import Paths, find_runs, version
from pain_cluster.web.static_site import Files, write_site
from pain_cluster.web.templating import METHOD, STATIC, Link, method_templates, render


class Section(Protocol):
    @property
    def files(self) -> Files: ...

    @property
    def has_results(self) -> bool: ...

    def summary(self) -> list[str]:
        """Lines for the terminal: its studies, and what was pooled, kept apart or unfinished."""


class WholeSite:
    """`files` has every file by its path. A file's function stays the same for as long as its runs are unchanged."""

    def __init__(
        self, runs: Paths, live: bool = False, links: Sequence[Link] = (), settings: Mapping[str, object] | None = None
    ) -> None:
        """`settings` are by the name of the experiment that they are for."""
        self._runs, self._live, self._links, self._settings = runs, live, links, settings or {}
        self._experiments = supplied("site_pages")
        self._sources: dict[Path, tuple[object, object]] = {}  # each run's version, and what was read of it
        self._made_from: dict[str, list[tuple[Path, object]]] | None = None
        self.sections: dict[str, Section] = {}
        self.files: Files = {}
        self.look()

    def look(self) -> None:
        """Reads again only the runs that have changed."""
        found = self._found()
        if found == self._made_from:
            return
        sources = self._read(found)
        self.sections = {
            name: self.sections[name]
            if runs == (self._made_from or {}).get(name)
            else self._section(name, [sources[path][1] for path, _ in runs])
            for name, runs in found.items()
            if runs
        }
        self.files = self._files()
        self._sources, self._made_from = sources, found

    def _section(self, name: str, sources: list[object]) -> Section:
        settings = [self._settings[name]] if name in self._settings else []
        return self._experiments[name].section(sources, self._live, self._links, *settings)

    def _found(self) -> dict[str, list[tuple[Path, object]]]:
        """Each experiment's runs, with their versions."""
        runs = find_runs(self._runs, {name: pages.TITLE for name, pages in self._experiments.items()})
        return {
            name: [(path, version(path)) for path, of in runs if of == name or (of is None and pages.READS_LOGS)]
            for name, pages in self._experiments.items()
        }

    def _read(self, found: dict[str, list[tuple[Path, object]]]) -> dict[Path, tuple[object, object]]:
        def read(name: str, path: Path, now: object) -> tuple[Path, tuple[object, object]]:
            known = self._sources.get(path)
            return path, known if known and known[0] == now else (now, self._experiments[name].read(path))

        with ThreadPoolExecutor(2) as readers:  # Polars parses one while Python reads the next.
            return dict(readers.map(lambda run: read(*run), [(name, *run) for name in found for run in found[name]]))

    def _files(self) -> Files:
        folders = [STATIC, *(pages.STATIC for pages in self._experiments.values())]
        files = {f"static/{file.name}": file.read_bytes for folder in folders for file in folder.iterdir()}
        method = {"templates": method_templates(), "sections": self.sections}
        files[METHOD.path] = partial(self._page, METHOD.path, METHOD.path, **method)
        others = [self._experiments[name] for name in self.sections]
        for name, pages in self._experiments.items():
            if name in self.sections:
                files |= self.sections[name].files
                continue
            for link in (*pages.MENU.links, *pages.MENU.unlisted):
                files[link.path] = partial(self._page, "no_runs.html", link.path, page=link, own=pages, others=others)
        return files

    def _page(self, template: str, path: str, **context: object) -> bytes:
        return render(template, path, self._links, live=self._live, **context).encode()

    def write(self, folder: Path) -> Path:
        """Replaces an earlier report in `folder`, and touches no other file there. It gives the page to open."""
        require(self._sources, "Give at least one run folder or log.")
        with_results = [name for name, section in self.sections.items() if section.has_results]
        require(with_results, f"There are no finished tests yet in {', '.join(map(str, self._sources))}.")
        inputs = {str(path): path for path in self._sources if path.is_file()}
        write_site(folder, self.files, self._may_be_at_top, inputs)
        return folder / self._experiments[with_results[0]].MENU.links[0].path

    def _may_be_at_top(self, path: str) -> bool:
        return path == METHOD.path or any(pages.AT_TOP.fullmatch(path) for pages in self._experiments.values())
