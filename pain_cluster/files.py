"""Where the project's own files are, durable writes, and content hashes."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pain_cluster.errors import refusing

ROOT = Path(__file__).resolve().parent.parent
# By path, so that a `conf/` in the user's own folder can't stand in for it.
CONF = ROOT / "conf"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Gives a scratch path to write. It becomes `path`, whole and on disk, or vanishes."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    with refusing(f"Can't write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            sync(scratch)
            scratch.replace(path)
            sync(path.parent)
        finally:
            scratch.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def follow_umask(file: Path) -> None:
    """For a file that a library made private. It takes its folder's mode, since reading the umask isn't thread-safe."""
    file.chmod(file.parent.stat().st_mode & 0o666)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode())


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_hash(value: object) -> str:
    """The SHA-256 of bytes, or of anything that JSON can hold."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()
