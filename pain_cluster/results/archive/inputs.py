"""The files that a run read, and whether each is still what the run's identity says that it was."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from pain_cluster.dry_run import Postponed, checking
from pain_cluster.errors import Refusal
from pain_cluster.files import content_hash
from pain_cluster.inputs.prompt_files import read_prompts
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.identity import value_at

Key = tuple[str, ...]  # of a setting
_FOLDER_HASH_DIGITS = 64  # A commit on the Hub has 40.


class Standing(IntEnum):
    """From the best to the worst."""

    SAME, UNCHECKED, CHANGED, GONE = range(4)


@dataclass(frozen=True)
class RunInput:
    key: Key
    path: Path
    is_same: Callable[[Path], bool | None] = lambda _: None  # None if that can't be told
    parts: tuple[str, ...] = ()  # of a folder, the files that count

    @cached_property
    def standing(self) -> Standing:
        """It downloads nothing."""
        if not self.path.exists():
            return Standing.GONE
        try:
            with checking(dry_run=True):
                same = self.is_same(self.path)
        except Postponed:
            same = None
        except Refusal:  # The run could read it.
            same = False
        return Standing.UNCHECKED if same is None else Standing.SAME if same else Standing.CHANGED


class StoredRun:
    """A run's description with its paths whole, to find its inputs by."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.description = folder, folder.description()
        self.experiment: str = self.description["experiment"]

    def setting(self, *key: str) -> Any:
        return value_at(self.description["settings"], key)

    def fact(self, *key: str) -> Any:
        """From the identity."""
        return value_at(self.description["identity"], key)

    @property
    def places(self) -> list[Key]:
        """The keys that lead to each of its models."""
        return [("players", name) for name in self.fact("players") or ()] or [()]

    def is_local(self, place: Key) -> bool:
        """Whether that model was a folder, and not a name on the Hub."""
        return len(self.fact(*place, "model", "revision") or "") == _FOLDER_HASH_DIGITS

    def path(self, typed: str) -> Path:
        """A relative path started from the launch's working folder, which the run's own place gives away."""
        own, out = self.folder.path.resolve(), self.setting("out") or "outputs"
        starts = [start for start in own.parents if start / out in (own, own.parent) and not Path(out).is_absolute()]
        found = (path for start in starts if (path := start / Path(typed).expanduser()).exists())
        return next(found, Path(typed).expanduser().absolute())

    def given(self, key: Key, is_same: Callable[[Path], bool | None] = lambda _: None) -> Iterator[RunInput]:
        """The file that a setting names, if it names one."""
        if typed := self.setting(*key):
            yield RunInput(key, self.path(typed), is_same)

    def material(self, part: str, read: Callable[[Path], object]) -> Iterator[RunInput]:
        """For a part of the materials whose content is hashed in the identity."""
        known = self.fact("materials", part)
        return self.given(("materials", part), lambda file: known and content_hash(read(file)) == known)

    def prompt_file(self, key: str) -> Iterator[RunInput]:
        """For a file of prompts or texts, whose hash the identity has under the same key."""
        how = [self.setting(name) for name in ("column", "send", "system")]
        return self.given((key,), lambda file: read_prompts(file, *how).hash == self.fact(key))


@dataclass(frozen=True)
class ArchivedExperiment:
    """What an archive must know of an experiment. The model's and the directions' files are found for it."""

    command: str  # after `jobs.`
    inputs: Callable[[StoredRun], Iterable[RunInput]]
    path_columns: Mapping[str, Key] = field(default_factory=dict)  # each with the setting that it repeats
    extracts_from_materials: bool = True  # whether a model with no vector gets one from `materials.sentences`
    players_key: Key = ()  # the setting that lists its models, if it has several
