"""A run folder that lives in an object store. The launcher works on a copy, and every write goes through."""

import shutil
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash
from pain_cluster.results.bucket import Bucket
from pain_cluster.results.bucket_lock import BucketLock
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.saved import Saved


class StoredFolder(RunFolder):
    def __init__(self, url: str, copies: Path, say: Callable[[str], None] = print) -> None:
        self.bucket, self.say = Bucket(url), say
        self.lock = BucketLock(self.bucket)
        # Nodes may share a home folder, where the lock of one that was killed could keep the others out.
        copy = content_hash([self.bucket.url, socket.gethostname()])[:16]
        super().__init__(copies / copy / Path(self.bucket.prefix).name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"say": print}

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.lock.held(self.say), super().locked():
            # The store has the truth: a shard that never reached it was never done.
            shutil.rmtree(self.path / "shards", ignore_errors=True)
            for file in filter(Path.is_file, self.path.glob("[!.]*")):
                file.unlink()
            self.bucket.copy_to(self.path, lambda name: str(name.parent) in (".", "shards"))
            try:
                yield
            finally:
                if self.log_file.exists():
                    with suppress(Refusal):  # the first cause is the one to report
                        self._store(self.log_file)

    def _store(self, file: Path) -> None:
        self.lock.require_held()
        self.bucket.put(file.relative_to(self.path).as_posix(), file)

    def describe(self, **fields: Any) -> None:
        super().describe(**fields)
        self._store(self.description_file)

    def _remove_results(self) -> None:
        self.lock.require_held()
        self.bucket.delete(self.results_file.name)
        super()._remove_results()

    def add_shard(self, table: pa.Table, positions: int, launch: str, seconds: float) -> Path:
        shard = super().add_shard(table, positions, launch, seconds)
        try:
            self._store(shard)
        except BaseException:
            shard.unlink()
            raise
        return shard

    def add_file(self, name: str, content: bytes) -> None:
        super().add_file(name, content)
        self.bucket.put(name, self.path / name)

    def merge(self) -> None:
        super().merge()
        self._store(self.results_file)

    def saved(self) -> Saved:
        with self._naming_the_store():
            return super().saved()

    def description(self) -> dict[str, Any]:
        with self._naming_the_store():
            return super().description()

    def require_identity(self, identity: Mapping[str, Any], whole: bool = False) -> None:
        with self._naming_the_store():
            super().require_identity(identity, whole)

    @contextmanager
    def _naming_the_store(self) -> Iterator[None]:
        """A damaged file must be deleted there, and not in the copy."""
        try:
            yield
        except Refusal as refusal:
            raise Refusal(str(refusal).replace(str(self.path), self.bucket.url)) from refusal


def copy_for_reading(url: str, copies: Path) -> Path:
    """A run, or a sweep's runs, as they are now."""
    bucket = Bucket(url)
    folder = copies / bucket.name / bucket.prefix
    bucket.copy_to(folder)
    require(folder.is_dir(), f"{url} holds no run.")
    return folder
