"""Downloads a model's weights to this machine, and tells how far that has come."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import huggingface_hub as hub
from huggingface_hub import errors, utils

from pain_cluster.models.hub import IGNORED
from pain_cluster.models.source import ModelSource

_LOOK_SECONDS = 0.5


class Fetched(NamedTuple):
    """In bytes."""

    held: int
    total: int


def has_weights(source: ModelSource) -> bool:
    """Whether this machine has nothing to download. It asks the cache alone."""
    if source.is_folder or hub.is_offline_mode():
        return True
    files = _weight_files(source)
    return bool(files) and all(_is_cached(source, name) for name in files)


def fetch_weights(source: ModelSource) -> Iterator[Fetched]:
    """It reads the cache's folder, so it counts what another process fetches there too. It is silent if all is here."""
    if has_weights(source):
        return
    folder, done = source.small_files(), Future[Path]()
    earlier = set(_partial_files(folder))  # Nothing resumes those that a killed process left.

    def fetch() -> None:
        try:
            done.set_result(source.weights())
        except Exception as error:  # raised again below
            done.set_exception(error)

    (thread := threading.Thread(target=fetch, name="download", daemon=True)).start()
    files = _weight_files(source)
    while thread.is_alive():
        held = sum(size for name, size in files.items() if (folder / name).exists())
        for file in set(_partial_files(folder)) - earlier:
            with suppress(FileNotFoundError):  # It has just been finished.
                held += min((status := file.stat()).st_size, 512 * status.st_blocks)
        yield Fetched(min(held, sum(files.values())), sum(files.values()))
        thread.join(_LOOK_SECONDS)
    done.result()
    yield Fetched(sum(files.values()), sum(files.values()))


def _weight_files(source: ModelSource) -> dict[str, int]:
    """Their sizes, from the list that came with the model's small files."""
    try:
        sizes = {file.path: file.size for file in hub.get_cached_repo_tree(source.location, revision=source.revision)}
    except errors.CachedRepoTreeNotFoundError:
        return {}
    names = utils.filter_repo_objects(sizes, allow_patterns="*.safetensors", ignore_patterns=IGNORED)
    return {name: sizes[name] for name in names}


def _is_cached(source: ModelSource, name: str) -> bool:
    return isinstance(hub.try_to_load_from_cache(source.location, name, revision=source.revision), str)


def _partial_files(snapshot: Path) -> Iterator[Path]:
    return (snapshot.parents[1] / "blobs").glob("*.incomplete")
