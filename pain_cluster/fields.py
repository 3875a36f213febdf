"""Declaring a setting where it is defined: its default, its meaning, its limits, and what a path in it is for.

    workers: int | None = setting(None, "by default one for each GPU", ge=1)

Pydantic enforces the limits as settings enter (`jobs/shared/values.py`). Nothing here imports it, so that the engines'
settings can be built on a machine that has only torch.
"""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from enum import Flag, auto
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

REQUIRED = dataclasses.MISSING
FILLED = r"\S"  # As a `pattern`, it refuses an empty text.


class Use(Flag):
    """What a path is for. The checks on it follow from that, and so does what goes with a submitted job."""

    INPUT = auto()  # The command reads it.
    MODEL = auto()  # The workers read it too.
    RUN = auto()  # It holds a run's results, which the command reads.
    RESULTS = auto()  # The command keeps its results there, and a job's are fetched from there.
    OUTPUT = auto()  # The command writes this file. It is sent with a job if it exists, and fetched afterwards.
    REUSED = auto()  # Most commands read it and one writes it, so it travels as an output does.
    LOCAL = auto()  # It is written on whichever machine runs the command, and stays there.
    STORE = auto()  # It may also be an address in an object store.


def setting(
    default: Any,
    meaning: str,
    *,
    choices: Collection[str] | None = None,
    path: Use | None = None,
    words: Collection[str] = (),
    **limits: Any,
) -> Any:
    """A dataclass field. `limits` are arguments of `pydantic.Field`, and `words` are values that aren't paths."""
    metadata = {"description": meaning, "choices": choices, "path": path, "words": words, **limits}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=partial(deepcopy, default), metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


class Setting(NamedTuple):
    key: str
    value: Any
    declared: Mapping[str, Any]  # A list's items have the metadata of the list's field.
    set: Callable[[Any], None]

    def is_path_for(self, uses: Use) -> bool:
        use = self.declared.get("path")
        return bool(use and use & uses and self.value) and self.value not in self.declared["words"]


def settings_in(tree: Any, prefix: str = "", declared: Mapping[str, Any] | None = None) -> Iterator[Setting]:
    """Every single value in nested dataclasses, dictionaries and lists."""
    if isinstance(tree, dict | list):
        names = list(tree) if isinstance(tree, dict) else range(len(tree))
        branches, setter = [(name, tree[name], declared or {}) for name in names], tree.__setitem__
    else:
        branches = [(field.name, getattr(tree, field.name), field.metadata) for field in dataclasses.fields(tree)]
        setter = partial(object.__setattr__, tree)
    for name, value, metadata in branches:
        if isinstance(value, dict | list) or dataclasses.is_dataclass(value):
            yield from settings_in(value, f"{prefix}{name}.", metadata)
        else:
            yield Setting(f"{prefix}{name}", value, metadata, partial(setter, name))


def paths_for(uses: Use, points: Sequence[Any]) -> list[Setting]:
    """The settings that hold a path for any of `uses`, in each point of a sweep."""
    return [setting for point in points for setting in settings_in(point) if setting.is_path_for(uses)]


def inputs_of(settings: Any) -> dict[str, Path]:
    """The files and folders that the settings give a command to read, by key."""
    return {path.key: Path(path.value).expanduser() for path in paths_for(Use.INPUT | Use.MODEL | Use.RUN, [settings])}
