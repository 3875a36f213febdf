"""Whether files can be made in a folder, told without writing anything."""

import os
from pathlib import Path

from pain_cluster.errors import Refusal


def write_fault(folder: Path) -> str | None:
    """The folder need not exist yet."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"{nearest} is read-only"


def require_writable(key: str, folder: Path, what: str) -> None:
    """`key` is the setting that chose the folder, and `what` is to be kept there."""
    if fault := write_fault(folder):
        raise Refusal(f"Can't write to {folder}, to keep {what}: {fault}. Choose another {key}=.")
