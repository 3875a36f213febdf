"""The settings that name files, and pointing them at other places."""

import atexit
import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pain_cluster.errors import require
from pain_cluster.models.config import PAPER, TRAIN

CHECKOUT = "materials.source.checkout"
# A new setting that names a file goes in one of these, or a submitted job won't find it.
INPUTS = (
    "model.vector",
    "model.adapter",
    *(f"materials.{part}" for part in ("chats", "wording", "sentences", "pairs", "probe")),
    "materials.saw",
    CHECKOUT,
    "materials.source.hashes",
    "design.directions.*.file",
)
MODELS = ("model.path",)  # read by the workers too
REVISED = ("to", "sheet", "design.matched")  # sent if they exist, and fetched if the job writes them
OUTPUTS = ("out", "cache", *REVISED)
RUNS = ("run", "runs.*", "a", "b")  # read by the commands that need no cluster
UNSENT = ("spool", "materials.source.cache")  # written on whichever machine runs the command
_WORDS = {"model.vector": ("", PAPER), "model.adapter": ("", PAPER, TRAIN)}  # values that are not paths


class Setting(NamedTuple):
    key: str
    value: str
    set: Callable[[str], None]


class Moved(str):
    """A path that opens where the file is now. Copied or pickled, as into results, it is what the user typed."""

    typed: str

    def __new__(cls, now: str, typed: str) -> "Moved":
        path = super().__new__(cls, now)
        path.typed = typed
        return path

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (self.typed,)


class Sent(Moved):
    """An input's place differs from job to job, so messages and names that quote it use the typed path too."""

    def __format__(self, specification: str) -> str:
        return format(self.typed, specification)


def settings_named(keys: Sequence[str], points: Sequence[Any]) -> list[Setting]:
    """Those of `keys` that hold a path, in each point of a sweep."""
    return [
        setting
        for point in points
        for setting in _texts(point, "")
        if any(fnmatchcase(setting.key, key) for key in keys) and setting.value not in _WORDS.get(setting.key, ("",))
    ]


def inputs_of(settings: Any) -> dict[str, Path]:
    """The files and folders that the settings give a command to read, by key."""
    named = settings_named((*INPUTS, *MODELS, *RUNS), [settings])
    return {key: Path(value).expanduser() for key, value, _ in named}


def _texts(tree: Any, prefix: str) -> Iterator[Setting]:
    branches: Any = ()
    if dataclasses.is_dataclass(tree):
        branches = [(field.name, getattr(tree, field.name)) for field in dataclasses.fields(tree)]
    elif isinstance(tree, dict | list):
        branches = list(tree.items() if isinstance(tree, dict) else enumerate(tree))
    for name, value in branches:
        if isinstance(value, str):
            setter = tree.__setitem__ if isinstance(tree, dict | list) else partial(object.__setattr__, tree)
            yield Setting(f"{prefix}{name}", value, partial(setter, name))
        else:
            yield from _texts(value, f"{prefix}{name}.")


def is_submitted(settings: Any) -> bool:
    cluster = getattr(settings, "cluster", None)
    return cluster is not None and cluster.name == "jobs" and not getattr(settings, "dry_run", False)


def copy_stored_runs(points: Sequence[Any]) -> None:
    """Points settings that read a run in an object store at a copy. Only `out` may write to one."""
    for key, value, _ in settings_named((*INPUTS, *MODELS, *OUTPUTS), points):
        require(key == "out" or not value.startswith("s3://"), f"{key} must be a local path, and not {value}.")
    for setting in settings_named(RUNS, points):
        if setting.value.startswith("s3://"):
            from pain_cluster.results.stored_folder import copy_for_reading

            copies = tempfile.TemporaryDirectory(prefix="pain-cluster-")
            atexit.register(copies.cleanup)
            setting.set(str(copy_for_reading(setting.value, Path(copies.name))))
