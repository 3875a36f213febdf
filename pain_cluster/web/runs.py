"""The run folders and logs that a user names."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pain_cluster.errors import require
from pain_cluster.results.folder import RunFolder

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class FoundRun(NamedTuple):
    path: Path
    experiment: str | None  # None for a file, such as a log


def find_runs(paths: Paths, titles: Mapping[str, str]) -> list[FoundRun]:
    """Files, and runs of the experiments in `titles`. Any other folder, such as a sweep's, stands for those in it."""
    found = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        require(str(given).strip(), "An empty path was given in place of a run folder or a log.")
        path = Path(given).expanduser()
        require(path.exists(), f"{path} does not exist.")
        if path.is_file():
            found.append(FoundRun(path, None))
        elif RunFolder(path).description_file.exists():
            run, wanted = _run_at(path), " or ".join(map(repr, titles))
            require(run.experiment in titles, f"{path} is a run of the experiment {run.experiment!r}, not of {wanted}.")
            found.append(run)
        else:
            inside = map(_run_at, sorted(file.parent for file in path.rglob("run.json")))
            runs = [run for run in inside if run.experiment in titles]
            require(runs, f"{path} is not a run folder, and holds no run of {' or '.join(titles.values())}.")
            found += runs
    return found


def _run_at(path: Path) -> FoundRun:
    return FoundRun(path, RunFolder(path).description()["experiment"])


def version(path: Path) -> tuple[object, ...]:
    """A value that changes whenever what can be read from that run or log does."""
    folder = RunFolder(path)
    files = [path] if path.is_file() else [folder.description_file, folder.results_file, path / "shards"]
    return len(folder.shards()), *((file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.exists())


def short_name(path: Path) -> str:
    """The end of the path: enough to tell runs apart, without publishing where they are kept."""
    return "/".join(path.resolve().parts[1:][-2:])
