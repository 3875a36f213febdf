"""Results on their way between the user's machine and its mirror on the head, in either direction."""

import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pain_cluster.errors import Refusal
from pain_cluster.files import atomic
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.joining import copy_file, join

Stamps = dict[Path, tuple[int, int]]


def files_under(places: Iterable[Path]) -> list[Path]:
    """Leaves out what is hidden: locks, scraps and version control."""
    return sorted(
        {
            file
            for place in places
            for file in ([place] if place.is_file() else place.rglob("*"))
            if file.is_file() and not any(part.startswith(".") for part in file.relative_to(place).parts)
        }
    )


def stamps(places: Sequence[Path]) -> Stamps:
    return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in files_under(places)}


def written_since(before: Stamps, places: Sequence[Path]) -> list[Path]:
    """A run goes whole, since earlier jobs may have saved shards that were never fetched."""
    changed = [file for file, stamp in stamps(places).items() if before.get(file) != stamp]
    runs = {folder for file in changed for folder in file.parents[:2] if (folder / "run.json").exists()}
    files = [file for file in changed if runs.isdisjoint(file.parents)]
    for run in sorted(runs):
        with suppress(Refusal), RunFolder(run).locked():  # if not, it is another job's
            files += files_under([run])
    return files


def pack(files: Iterable[Path], root: Path, archive: Path) -> None:
    with atomic(archive) as scratch, zipfile.ZipFile(scratch, "w", strict_timestamps=False) as packed:
        for file in files:
            packed.write(file, file.relative_to(root))


def take_in(arrived: Path, root: Path, places: Sequence[Path], kept: Sequence[Path]) -> list[Path]:
    """Copies the tree `arrived` onto `root`, within `places`. Gives the run folders and other files that it wrote.

    Files under `kept` are not replaced: runs there depend on the very vectors that a cache holds.
    """
    files = files_under(arrived / place.relative_to(root) for place in places)
    targets = {file: root / file.relative_to(arrived) for file in files}
    runs = [file.parent for file in targets if file.name == "run.json"]
    written = []
    for run in runs:
        written.append(targets[run / "run.json"].parent)
        join(RunFolder(run), RunFolder(written[-1]))
    for file, target in targets.items():
        cached = target.exists() and target.suffix != ".log" and any(map(target.is_relative_to, kept))
        if not cached and not any(map(file.is_relative_to, runs)):
            copy_file(file, target)
            written.append(target)
    return written
