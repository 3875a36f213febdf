"""An actor's description of itself."""

from contextlib import nullcontext

import ray


def describe(text: str) -> None:
    """Sets the process title, which the dashboard's Cluster page shows. Ray reads an actor's repr only once."""
    ray._private.worker._changeproctitle = lambda *_: nullcontext()  # or the end of each call would reset it
    ray._raylet.setproctitle(f"ray::{text}")
