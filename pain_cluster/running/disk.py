"""Whether this machine has a model's weights, or room for what it still has to fetch and merge."""

import os
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import constants, is_offline_mode, snapshot_download
from huggingface_hub.utils import httpx

from pain_cluster.errors import Refusal
from pain_cluster.models.hub import IGNORED
from pain_cluster.models.source import ModelSource
from pain_cluster.models.unpacking import node_cache

ANY = "*"
_ABANDONED_SECONDS = 600  # since a partial file last grew; nothing resumes one


class Weights(NamedTuple):
    source: ModelSource
    merged_bytes: int = 0  # of a copy with the adapter merged in, if one is wanted
    merged_name: str = ANY  # until the adapter is made, any merged copy here may be that one


def disk_fault(wanted: Collection[Weights]) -> str | None:
    """Other workers, here or on a node that shares the cache, may be writing the same files.

    So free space is read before what they have written, and they can't make a disk look too small.
    """
    hub, merged = Path(constants.HF_HUB_CACHE), node_cache() / "merged"
    try:
        free = {folder: shutil.disk_usage(_nearest(folder)).free for folder in (hub, merged)}
        sources = {each.source for each in wanted if each.merged_name == ANY or _to_merge(each, merged)}
        needed = {
            hub: sum(_to_fetch(source) for source in sources),
            merged: sum(_to_merge(each, merged) for each in set(wanted)),
        }
    except Refusal as refusal:
        return str(refusal)
    except OSError as error:
        return f"Can't read a cache: {error}. Set HF_HUB_CACHE and XDG_CACHE_HOME to folders that you can use."
    for folder, variable in ((hub, "HF_HUB_CACHE"), (merged, "XDG_CACHE_HOME")):
        disk = _nearest(folder).stat().st_dev
        total = sum(size for other, size in needed.items() if _nearest(other).stat().st_dev == disk)
        if needed[folder] and total > free[folder]:
            return (
                f"The disk of {folder} has {_size(free[folder])} free, and {_size(total)} of weights are still to be "
                f"{'fetched' if total == needed[hub] else 'written'} there. "
                f"Make room, or set {variable} to a folder on a larger disk."
            )
    return None


def _to_fetch(source: ModelSource) -> int:
    if source.is_folder or is_offline_mode():
        source.weights()  # which downloads nothing then, and refuses if any are missing
        return 0
    blobs = source.small_files().parents[1] / "blobs"
    under_way = _growing(blobs.glob("*.incomplete"))
    try:
        wanted: dict[str, Any] = {"allow_patterns": "*.safetensors", "ignore_patterns": IGNORED}
        files = snapshot_download(source.location, revision=source.revision, dry_run=True, **wanted)
    except (OSError, httpx.HTTPError):  # the download itself outlasts the Hub's faults, or reports them
        return 0
    return max(sum(file.file_size or 0 for file in files if file.will_download) - under_way, 0)


def _to_merge(weights: Weights, cache: Path) -> int:
    under_way = _growing(cache.glob(f"{weights.merged_name}.*.partial/*"))
    made = any(not config.parent.suffix for config in cache.glob(f"{weights.merged_name}/config.json"))
    return 0 if made else max(weights.merged_bytes - under_way, 0)


def _growing(files: Iterable[Path]) -> int:
    """The bytes that partial files take, if any of them is still being written."""
    size, latest = 0, 0.0
    for file in files:
        with suppress(FileNotFoundError):  # it has just been finished
            status = file.stat()
            size, latest = size + 512 * status.st_blocks, max(latest, status.st_mtime)
    return size if time.time() - latest < _ABANDONED_SECONDS else 0


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder.absolute(), *folder.absolute().parents) if os.access(path, os.F_OK))


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"
