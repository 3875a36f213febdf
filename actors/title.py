"""An actor's description of itself."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress

import psutil
import ray


def describe(text: str) -> None:
    """Sets the process title, which the dashboard's Cluster page shows. Ray reads an actor's repr only once."""
    ray._private.worker._changeproctitle = lambda *_: nullcontext()  # or the end of each call would reset it
    ray._raylet.setproctitle(f"ray::{text}")


def titled(processes: Iterable[psutil.Process], start: str) -> Iterator[tuple[psutil.Process, str]]:
    """Those whose description has that start, each with its description."""
    for process in processes:
        with suppress(psutil.Error):
            if (title := " ".join(process.cmdline()).strip()).startswith(f"ray::{start}"):
                yield process, title.removeprefix("ray::")
