"""Where a worker keeps what it compiles."""

import itertools
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pain_cluster.errors import NodeFault
from pain_cluster.models.unpacking import node_cache


@contextmanager
def own_compile_cache() -> Iterator[Path]:
    """Takes the first of this host's caches that no live worker has: workers that compile into one corrupt it.

    Hosts that share a home folder may not see each other's locks, so each has caches of its own.
    """
    with ExitStack() as held:
        for slot in itertools.count():
            folder = node_cache() / "compiled" / socket.gethostname() / str(slot)
            try:
                held.enter_context(FileLock(folder / ".lock", blocking=False, thread_local=False))
                with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
                    file.write(b"\0")
                break
            except Timeout:
                continue
            except OSError as error:
                raise NodeFault(
                    f"Can't lock {folder / '.lock'} and write beside it: {error.strerror or error}. "
                    "Set XDG_CACHE_HOME to a folder that you can write, on a file system that offers flock."
                ) from error
        yield folder


def use_compile_cache(folder: Path) -> None:
    """For this process and those that it starts."""
    for variable in ("VLLM_CACHE_ROOT", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = str(folder / variable.split("_")[0].lower())
