"""How long a report on eight full grids takes, how much memory it needs, and how quickly its tests can be filtered.

The tests are made up: no model runs here.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from pain_cluster.bench.made_up import write_grids
from pain_cluster.errors import require

_FILTER = "tests.html?pair=zap_relief_vs_inert&presses=relief"
_ONLY_READ = "import sys, polars; polars.read_parquet(sys.argv[1:])"


def measure() -> dict[str, float]:
    """Each report is a fresh `python -m jobs.report`, timed beside a fresh Python that only reads the same runs."""
    with tempfile.TemporaryDirectory() as scratch:
        runs, logs = write_grids(Path(scratch))
        site = Path(scratch) / "site"
        figures = {"tests": float(sum(run.description()["planned"] for run in runs))}
        commands = {
            "only_read": ["-c", _ONLY_READ, *(str(run.results_file) for run in runs)],
            "report_from_logs": ["-m", "jobs.report", f"runs=[{','.join(map(str, logs))}]", f"to={site}-of-logs"],
            "report": ["-m", "jobs.report", f"runs=[{','.join(str(run.path) for run in runs)}]", f"to={site}"],
        }
        for name, arguments in commands.items():
            figures[f"{name}_seconds"], figures[f"{name}_peak_gib"] = _timed(arguments)
        figures["report_over_only_read"] = figures["report_seconds"] / figures["only_read_seconds"]
        figures["site_mib"] = sum(file.stat().st_size for file in site.rglob("*") if file.is_file()) / 2**20
        return figures | _page_times(site)


def _timed(arguments: list[str]) -> tuple[float, float]:
    """Seconds, and peak resident GiB. Linux counts the parent's size at the start, so the peak is an upper bound."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    require(status == 0, f"The benchmark's command failed: python {' '.join(arguments)}")
    return time.perf_counter() - start, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any, **__: Any) -> None:
        pass


def _page_times(site: Path) -> dict[str, float]:
    """Medians of 5, over all the studies at once: opening a filtered page in a new browser, then using it."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        warnings.warn("Chromium is not on the PATH, so the pages were not timed.", stacklevel=2)
        return {}
    from playwright.sync_api import sync_playwright

    times: dict[str, list[float]] = {"filtered_page_ms": [], "change_filter_ms": [], "first_search_ms": []}
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=str(site))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
            for _ in range(5):
                with browser.new_page() as page:
                    page.goto(f"http://127.0.0.1:{server.server_port}/{_FILTER}")
                    page.wait_for_selector("#tests li")
                    times["filtered_page_ms"].append(page.evaluate(_SHOWN_AT))
                    times["change_filter_ms"].append(page.evaluate(_CHANGE_FILTER, ["pair", ""]))
                    times["first_search_ms"].append(page.evaluate(_CHANGE_FILTER, ["search", "I press"]))
        server.shutdown()
    return {name: statistics.median(each) for name, each in times.items()}


_SHOWN_AT = "performance.getEntriesByName('tests shown')[0].startTime"
_CHANGE_FILTER = """async ([name, value]) => {
    const start = performance.now();
    document.forms[0].elements[name].value = value;
    await go(1);
    document.body.offsetHeight;
    return performance.now() - start;
}"""
