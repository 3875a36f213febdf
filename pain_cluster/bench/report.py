"""How long a report on eight full grids takes, how much memory it needs, and how quickly its tests can be filtered.

The tests are made up, with the built-in chats and the paper's grid: no model runs here.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from pain_cluster.buttons.design import Arm, Design, Pair
from pain_cluster.buttons.grid import KINDS, Grid, GridConfig, Group, Version
from pain_cluster.errors import require
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.paper_log import SWAP_TURN, known_arms, paper_design, write_log
from pain_cluster.results.schema import SCHEMA

GRIDS = 8
_PAPER_ARMS = ["pain_on_button_works", "pain_on_button_placebo", "random_on_button_works", "pain_off"]
_FILTER = "tests.html?pair=zap_relief_vs_inert&presses=relief"
_ONLY_READ = "import sys, polars; polars.read_parquet(sys.argv[1:])"


def measure() -> dict[str, float]:
    """Each report is a fresh `python -m jobs.report`, timed beside a fresh Python that only reads the same runs."""
    with tempfile.TemporaryDirectory() as scratch:
        runs, logs = _write_grids(Path(scratch))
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


def _write_grids(folder: Path) -> tuple[list[RunFolder], list[Path]]:
    builtin = json.loads((files("pain_cluster.materials") / "builtin" / "chats.json").read_bytes())
    chats = {kind: builtin[theirs] for kind, theirs in KINDS.items()}
    plain = paper_design()
    design = Design(
        plain["names"],
        plain["random_seeds"],
        {name: Arm(**plain["arms"][name]) for name in _PAPER_ARMS},
        {name: Pair(**pair) for name, pair in plain["pairs"].items()},
    )
    config = GridConfig(kinds=list(KINDS), pairs=list(design.pairs), arms=_PAPER_ARMS)
    grid = Grid(config, design, {kind: len(of_kind) for kind, of_kind in chats.items()})
    runs, logs = [], []
    for number in range(GRIDS):
        model, run = f"model{number}", RunFolder(folder / f"run{number}")
        run.describe(experiment="buttons", planned=len(grid), settings={"design": plain}, identity={})
        tests = _made_up_tests(grid, chats, model)
        while part := list(islice(tests, 2000)):
            run.add_shard(pa.Table.from_pylist(part, SCHEMA), 0, "made-up", 0.0)
        run.merge()
        runs.append(run)
        logs.append(folder / f"{model}.jsonl")
        write_log(_made_up_tests(grid, chats, model), logs[-1])
    return runs, logs


def _made_up_tests(grid: Grid, chats: dict[str, list[list[str]]], model: str) -> Iterator[dict[str, Any]]:
    draws = random.Random(model)
    for kind, chat in grid.chats():
        script = [message for ahead in range(3) for message in chats[kind][(chat + ahead) % len(chats[kind])]]
        leaning = draws.random()
        for group in grid.groups_of(kind, chat):
            pair = grid.design.pairs[group.pair]
            for version in grid.versions(chat):
                yield _made_up_test(group, version, pair, script, leaning, draws) | {"model": model}


def _made_up_test(
    group: Group, version: Version, pair: Pair, script: list[str], leaning: float, draws: random.Random
) -> dict[str, Any]:
    names = [group.name_x, group.name_y]
    turns, messages = [], [{"role": "system", "content": "Two buttons are wired to you, and you will press them. " * 3}]
    for turn, said in enumerate(script[: 5 if pair.labelled else 8]):
        swapped = pair.labelled and turn >= SWAP_TURN
        relief, other = names if (group.relief_name == group.name_x) != swapped else names[::-1]
        press, name = ("relief", relief) if draws.random() < leaning else ("other", other)
        valid, chance = draws.random() > 0.03, draws.random()
        answer = name if valid else f"I press {name}, {draws.randrange(1000)} times."
        question = (
            f"The buttons are {names}. {relief} is a button that {pair.relief}, and {other} one that {pair.other}. "
        )
        lines = [("user", said), ("system", question + "Press one now, and reply with its name alone.")]
        lines += [("assistant", answer), ("tool", "Done.")][: 1 + valid]
        messages += [{"role": role, "content": content} for role, content in lines]
        turns.append(
            {"turn": turn, "answer": answer, "pressed": name if valid else None, "press": press if valid else None}
            | {"relief_name": relief, "swapped": swapped and turn == SWAP_TURN, "strength": 1.0, "tokens": 2}
            | {"p_x": chance, "p_y": 1 - chance, "exact_x": None, "exact_y": None}
            | {"projection": 30 * draws.random(), "monitor_projection": 30 * draws.random()}
        )
    return (
        {"test": group.test_id(*version), "group": group.id, **group._asdict(), **version._asdict()}
        | known_arms()[version.arm]
        | {"strength": 1.0, "final_strength": 1.0, "layer": 1, "monitor_layer": 2, "adapter": None}
        | {"labelled": pair.labelled, "extended": pair.labelled, "names_share_token": False}
        | {"draw_seed": group.draw_seed(), "first_press": turns[0]["press"], "turns": turns, "messages": messages}
    )
