"""How long a small launch takes from command to exit, beside the same launch of the first release.

Its 24 tests of a tiny model take about a second, so it measures the wait around them.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from pain_cluster.bench.release import release_source
from pain_cluster.errors import require
from pain_cluster.files import ROOT
from pain_cluster.results.folder import RunFolder

TESTS = 24
_KIT = Path("tests", "data", "conformance")


def measure(rounds: int = 5) -> dict[str, float]:
    """Each side has caches of its own, which a first launch fills without being timed.

    Then they take turns to go first. The release runs with the libraries that are installed here.
    """
    with release_source() as release, tempfile.TemporaryDirectory() as scratch:
        trees, settings = {"ours": ROOT, "release": release}, small_launch(release / _KIT)
        times: dict[str, list[float]] = {side: [] for side in trees}
        for turn in range(rounds + 1):
            for side in sorted(trees, reverse=bool(turn % 2)):
                times[side].append(_launch(trees[side], settings, Path(scratch, side), f"run-{turn}"))
    ours, theirs = times["ours"][1:], times["release"][1:]
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return {
        "seconds, median": median(ours),
        "the first release's seconds, median": median(theirs),
        "time over the first release's, median": median(ratios),
        "in the best round": min(ratios),
        "in the worst round": max(ratios),
    }


def small_launch(kit: Path) -> list[str]:
    """The settings, for the tiny Qwen 2 of the conformance kit in the folder `kit`."""
    model = {"path": "model", "vector": "pain_vectors.pt", "adapter": "adapter"}
    return [
        *("model=custom", "model.name=qwen2", "model.layer=1", "model.dtype=float32", "strength=1.0"),
        *(f"model.{key}='{kit / 'qwen2' / name}'" for key, name in model.items()),
        *(f"materials.{part}='{kit / part}.json'" for part in ("chats", "wording")),
        *("grid=full", "grid.chats_per_kind=1", "grid.kinds=[neutral]", "grid.pairs=[relief_vs_inert]"),
    ]


def _launch(tree: Path, settings: list[str], scratch: Path, out: str) -> float:
    scratch.mkdir(exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(tree), "XDG_CACHE_HOME": str(scratch / "node")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Compiled modules are one of the caches.
    command = [sys.executable, "-m", "jobs.launch", *settings, f"out={out}"]
    started = time.perf_counter()
    ended = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    require(ended.returncode == 0, f"The small launch of {tree} failed: {ended.stderr.strip()[-500:]}")
    saved = RunFolder(scratch / out).saved().tests
    require(saved == TESTS, f"The small launch of {tree} saved {saved} tests, and not {TESTS}.")
    return seconds
