"""An actor's description of itself."""

import ray


def describe(text: str) -> None:
    """Sets the process title, which the dashboard's Cluster page shows. Ray reads an actor's repr only once."""
    ray._raylet.setproctitle(f"ray::{text}")
