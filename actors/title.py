"""An actor's description of itself."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import psutil

from actors import ray_internals


def describe(text: str) -> None:
    """Sets the process title, which the dashboard's Cluster page shows. Ray reads an actor's repr only once."""
    ray_internals.set_process_title(f"ray::{text}")


def titled(processes: Iterable[psutil.Process], start: str) -> Iterator[tuple[psutil.Process, str]]:
    """Those whose description has that start, each with its description."""
    for process in processes:
        with suppress(psutil.Error):
            if (title := " ".join(process.cmdline()).strip()).startswith(f"ray::{start}"):
                yield process, title.removeprefix("ray::")
