"""Every file of the site, by path. `write` puts them in a folder, and the server makes each when it is asked for."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pain_cluster import records
from pain_cluster.buttons.analysis import charts
from pain_cluster.buttons.analysis.catalogue import TABLES
from pain_cluster.buttons.analysis.published import licence, published_for
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.errors import Refusal, require
from pain_cluster.files import write_json
from pain_cluster.outputs import json_with, require_output
from pain_cluster.stats.drawing import FORMATS, Chart
from pain_cluster.stats.spreadsheets import as_csv
from pain_cluster.web import browsing
from pain_cluster.web.templating import NAVIGATION, STATIC, Link, render
from pain_cluster.web.views import view

MANIFEST, MANIFEST_VERSION = "report.json", 1
Maker = Callable[[], bytes]
_PAGES = (*(link.path for link in NAVIGATION), "test.html")
_IN_FOLDERS = re.compile(r"static/[\w-]+\.(js|css)|charts/[^/\0]+\.(svg|png)|data/([^/\0]+/)?[\w-]+\.js")


@dataclass
class _Manifest:
    format_version: int
    files: list[str]


class Site:
    def __init__(self, report: Report, live: bool = False, links: Sequence[Link] = ()) -> None:
        self.report, self.live, self.links = report, live, links
        self.read_at = datetime.now(UTC)
        self.series: dict[str, list[PooledStudy]] = {}
        for study in report.studies:
            self.series.setdefault(study.series, []).append(study)
        self.first_press_charts = {study: charts.first_press_chart(report, study) for study in report.studies}
        self.turn_charts = {study: charts.turn_chart(report, study) for study in report.studies}
        self.sweep_charts = {name: charts.sweep_charts(report, series) for name, series in self.series.items()}

    @cached_property
    def files(self) -> dict[str, Maker]:
        files: dict[str, Maker] = {f"static/{file.name}": file.read_bytes for file in STATIC.iterdir()}
        for path in _PAGES:
            files[path] = partial(self._page, path)
        if self.report.studies:
            files |= {f"{name}.csv": partial(self._csv, name) for name in TABLES}
            files["tests.csv"] = lambda: as_csv(self.report.answers())
        sweeps = (chart for charts_of_series in self.sweep_charts.values() for chart in charts_of_series)
        for chart in filter(None, (*self.first_press_charts.values(), *self.turn_charts.values(), *sweeps)):
            files |= {f"charts/{chart.name}.{kind}": partial(_image, chart, kind) for kind in FORMATS}
        data: dict[str, Callable[[], dict[str, Any]]] = {"data/studies.js": self._studies}
        for study in self.report.studies:
            data[f"data/{study.slug}/index.js"] = partial(browsing.index, study)
            data[f"data/{study.slug}/words.js"] = partial(browsing.words, study)
            for kind, number in study.tests.select("kind", "chat").unique().sort("kind", "chat").iter_rows():
                data[f"data/{study.slug}/{kind}-{number}.js"] = partial(browsing.chat, study, kind, number)
        return files | {path: partial(_script, path, make) for path, make in data.items()}

    def write(self, folder: Path) -> None:
        """Replaces an earlier report in `folder`, and touches no other file there."""
        empty = {f"{name}.csv" for name in TABLES} - {f"{name}.csv" for name in self.report.tables()}
        files = {path: make for path, make in self.files.items() if path not in empty}
        inputs = {str(source.path): source.path for source in self.report.sources if source.path.is_file()}
        require_output("to", folder / MANIFEST, json_with(("format_version", "files")), inputs)
        earlier = _earlier_files(folder)
        listed = {folder / path for path in earlier}
        for path in sorted({*files, *earlier}):
            require_output("to", folder / path, listed.__contains__, inputs)
        try:
            for path in earlier:  # all of them, so that an interrupted report can't mix old numbers with new
                (folder / path).unlink(missing_ok=True)
            for emptied in {(folder / path).parent for path in earlier} - {folder}:
                with suppress(OSError):  # it holds something else as well
                    emptied.rmdir()
            write_json(folder / MANIFEST, {"format_version": MANIFEST_VERSION, "files": sorted(files)})
            # Charts keep Python busy and tests keep Polars busy, so the two overlap well.
            data = {path: files.pop(path) for path in list(files) if path.startswith("data/")}
            with ThreadPoolExecutor(1) as other_thread:
                written = other_thread.submit(_write, folder, data)
                _write(folder, files)
                written.result()
        except OSError as error:
            raise Refusal(f"Can't write the report to {folder}: {error.strerror or error}.") from error

    def _page(self, path: str) -> bytes:
        context = {
            "site": self,
            "report": self.report,
            "tables": TABLES,
            "licence": licence,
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


def _write(folder: Path, files: dict[str, Maker]) -> None:
    for path, make in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(make())


def _image(chart: Chart, kind: str) -> bytes:
    return chart.images[kind]


def _script(path: str, make: Callable[[], dict[str, Any]]) -> bytes:
    return browsing.script(path, make())


def _earlier_files(folder: Path) -> set[str]:
    """They are about to be removed, so the list is believed only if a report could have written each of them."""
    file, advice = folder / MANIFEST, "Choose another to=, or move it."
    if not file.exists():
        return set()
    try:
        manifest = records.read(_Manifest, file)
    except Refusal as refusal:
        raise Refusal(f"{refusal} {advice}") from refusal
    require(manifest.format_version == MANIFEST_VERSION, f"{file} is from another release. {advice}")
    at_top = {*_PAGES, *(f"{name}.csv" for name in (*TABLES, "tests"))}
    for path in manifest.files:
        fitting = path in at_top or (_IN_FOLDERS.fullmatch(path) and ".." not in Path(path).parts)
        inside = fitting and Path(os.path.realpath(folder / path)).is_relative_to(os.path.realpath(folder))
        require(inside, f"{file} lists {path!r}, which is not a file of a report in {folder}. {advice}")
    return set(manifest.files)
