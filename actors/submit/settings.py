"""Pointing the settings that name files at other places."""

import atexit
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pain_cluster.fields import Use, paths_for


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


def is_submitted(settings: Any) -> bool:
    cluster = getattr(settings, "cluster", None)
    return cluster is not None and cluster.name == "jobs" and not getattr(settings, "dry_run", False)


def copy_stored_runs(points: Sequence[Any]) -> None:
    """Points settings that read a run in an object store at a copy."""
    for setting in paths_for(Use.RUN, points):
        if setting.value.startswith("s3://"):
            from pain_cluster.results.stored_folder import copy_for_reading

            copies = tempfile.TemporaryDirectory(prefix="pain-cluster-")
            atexit.register(copies.cleanup)
            setting.set(str(copy_for_reading(setting.value, Path(copies.name))))
