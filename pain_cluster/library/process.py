"""An engine in a process of its own.

vLLM's process groups and settings are global, and it doesn't give all its memory back. With a process each, several
models can be open at once, closing one frees everything, and the user's own torch is left as it was.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import Refusal, require
from pain_cluster.library.server import Loaded, Progress

# Unlike multiprocessing's own start, this doesn't run the user's script again.
_CHILD = (
    "import sys; sys.path[:] = sys.argv[2:]; from pain_cluster.library.server import serve; serve(int(sys.argv[1]))"
)
_QUIET_SECONDS, _ENDING_SECONDS = 2, 15


class EngineProcess:
    def __init__(self, spec: ModelSpec, config: EngineConfig, device: str, progress: bool) -> None:
        self._connection, theirs = Pipe()
        with theirs, tempfile.NamedTemporaryFile(prefix="pain-cluster-engine-", suffix=".log", delete=False) as log:
            # In its own session, it doesn't get the Ctrl-C that is meant to stop one call.
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _CHILD, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._log, self._quiet, self._one_call = Path(log.name), not progress, threading.Lock()
        # Messages pass through a thread, where an interrupt can't cut one in half.
        self._thread = ThreadPoolExecutor(1)
        self._end = weakref.finalize(self, _end, self.process, self._connection, self._log)
        try:
            with self._bar("Loading the model and checking its steering", bar_format="{desc} [{elapsed}]") as bar:
                self.loaded: Loaded = self._call(bar, "load", spec, config, device)
        except BaseException:
            _kill(self.process)
            self.close()
            raise

    def close(self) -> None:
        self._end()
        self._thread.shutdown(wait=False)

    def answer(self, requests: list[Request], doing: str) -> list[Reply]:
        """Equal requests run once. The engine holds only a few batches at a time, however many there are."""
        numbers = {request: number for number, request in enumerate(dict.fromkeys(requests))}
        unsent, replies, sent, done = enumerate(numbers), dict[int, Reply](), 0, 0
        limits = [request.max_tokens for request in numbers]
        unit = " tokens" if max(limits, default=1) > 1 else " prompts"
        with self._one_call, self._bar(doing, total=sum(limits), unit=unit) as bar:
            self._call(bar, "cancel")
            while len(replies) < len(numbers):
                more = dict(islice(unsent, 4 * self.loaded.batch_size - (sent - len(replies))))
                progress: Progress = self._call(bar, "work", more)
                replies |= progress.finished
                sent, done = sent + len(more), done + sum(limits[number] for number in progress.finished)
                bar.update(done + progress.tokens - bar.n)
        return [replies[numbers[request]] for request in requests]

    def _bar(self, doing: str, **style: Any) -> tqdm:
        return tqdm(desc=doing, delay=_QUIET_SECONDS, leave=False, miniters=0, disable=self._quiet, **style)

    def _call(self, bar: tqdm, *call: object) -> Any:
        require(self._end.alive, "This SteeredModel is closed.")
        future = self._thread.submit(self._exchange, call)
        while not wait([future], timeout=1).done:
            bar.update(0)
        if isinstance(result := future.result(), Refusal):
            kept = self._log.rename(self._log.with_suffix(".failed.log"))
            self.close()
            raise Refusal(f"{result} The engine's log is {kept}.")
        return result

    def _exchange(self, call: tuple[object, ...]) -> Any:
        try:
            self._connection.send(call)
            return self._connection.recv()
        except (EOFError, OSError):
            status = self.process.wait()
            why = ", as when the machine runs out of memory" * (status == -signal.SIGKILL)
            return Refusal(f"The engine's process ended with status {status}{why}.")


def _kill(process: subprocess.Popen[bytes]) -> None:
    """With its tensor-parallel ranks."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _end(process: subprocess.Popen[bytes], connection: Connection, log: Path) -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        connection.send(None)
        process.wait(_ENDING_SECONDS)
    _kill(process)
    connection.close()
    log.unlink(missing_ok=True)
