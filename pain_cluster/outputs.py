"""Where a command may write: over its own kind of output, and never over an input or a part of a run folder."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from pain_cluster.errors import refusing, require

_DESCRIPTION = "run.json"
_PARTS_OF_A_RUN = (_DESCRIPTION, "results.parquet", "shards", "launch.log", ".lock", ".shards.lock")

Recogniser = Callable[[Path], bool]


def require_output(key: str, file: Path, is_ours: Recogniser, inputs: Mapping[str, Path]) -> None:
    """Refuses unless `file`, which the setting `key` chose, is free or holds what this command writes.

    `inputs` are the paths that the command reads, by their settings.
    """
    advice = f"Choose another {key}=, or move it."
    with refusing(f"Can't write {file}", advice=f"Choose another {key}=."):
        require_apart(key, file, inputs)
        require(not file.is_symlink(), f"{file} is a link, and would be replaced. {advice}")
        require(not file.is_dir(), f"{file} is a folder, where a file is to be written. {advice}")
        free = not file.exists() or (file.is_file() and (not file.stat().st_size or is_ours(file)))
        require(free, f"{file} is not an earlier output of this command, and would be overwritten. {advice}")
        require_writable(key, file.parent, file.name)


def require_apart(key: str, path: Path, inputs: Mapping[str, Path]) -> None:
    """Refuses to write to an input, or to a place that a run keeps for itself, whatever links lead there."""
    real = Path(os.path.realpath(path))
    for name, read in inputs.items():
        require(
            real != Path(os.path.realpath(read)),
            f"{path} is an input of this command ({name}), and would be changed. Choose another {key}=.",
        )
    for place in (real, *real.parents):
        require(
            place.name not in _PARTS_OF_A_RUN or not (place.parent / _DESCRIPTION).exists(),
            f"Can't write {path}: {place.name} belongs to the run in {place.parent}. Choose another {key}=.",
        )
    require(real.name != _DESCRIPTION, f"Can't write {path}: that name marks a run folder. Choose another {key}=.")


def write_fault(folder: Path) -> str | None:
    """It writes nothing to find out, and the folder need not exist yet."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"{nearest} is read-only"


def require_writable(key: str, folder: Path, what: str) -> None:
    """`key` is the setting that chose the folder, and `what` is to be kept there."""
    fault = write_fault(folder)
    require(not fault, f"Can't write to {folder}, to keep {what}: {fault}. Choose another {key}=.")


def json_object(file: Path) -> dict[str, object]:
    """For recognisers. It is empty if the file holds anything else."""
    with file.open("rb") as content:
        try:
            # The first byte spares reading a large file of another kind.
            return json.loads(b"{" + content.read()) if content.read(1) == b"{" else {}
        except (ValueError, RecursionError):
            return {}


def json_with(keys: Collection[str]) -> Recogniser:
    return lambda file: json_object(file).keys() >= set(keys)
