"""One driver's process, from the server's side."""

import itertools
import queue
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

from ray import cloudpickle

from actors.driver.messages import HEARTBEAT_SECONDS, Call, Connection, DriverMessage, Settings
from actors.driver.session import end_session
from pain_cluster.errors import Refusal
from pain_cluster.running.streaming import ClusterLost

_CHILD = (
    "import sys; sys.path[:] = sys.argv[3:]; from actors.driver.child import main; main(int(sys.argv[1]), sys.argv[2])"
)
_LONGEST_TIMEOUT_SECONDS = 10**6  # A socket takes no more than 24 days.


class DriverProcess:
    """It lasts until Ray is lost. `notify` gets each message that belongs to no call, and last a `lost`."""

    def __init__(self, settings: Settings, notify: Callable[[DriverMessage], None]) -> None:
        self.config, self.notify = settings.cluster, notify
        self.lost: ClusterLost | None = None  # set once its processes are gone, so that the next Ray has their ports
        self._answers: dict[int, queue.SimpleQueue[DriverMessage]] = {}
        self._numbers, self._lock = itertools.count(1), threading.Lock()
        self._folder = tempfile.mkdtemp(prefix="pain-cluster-")
        ours, theirs = socket.socketpair()
        with theirs:
            # In its own session, it doesn't get the server's Ctrl-C, and all that it starts can be found.
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _CHILD, str(theirs.fileno()), self._folder, *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._connection = Connection(ours)
        self._allow_silence(max(self.config.wait_seconds, self.config.hang_seconds))  # for Ray to start
        self._send(settings)
        self._thread = threading.Thread(target=self._follow, name="driver", daemon=True)
        self._thread.start()

    def call(self, model: str, method: str, *arguments: object) -> Any:
        *_, last = self.answers(model, method, *arguments)
        return last.value

    def answers(self, model: str, method: str, *arguments: object) -> Generator[DriverMessage, None, None]:
        """The call's items as they come, and then its result."""
        call = Call(next(self._numbers), model, method, cloudpickle.dumps(arguments))
        with self._lock:
            if self.lost:
                raise self.lost
            answers = self._answers[call.number] = queue.SimpleQueue()
        try:
            self._send(call)
            while (answer := answers.get()).kind == "item":
                yield answer
        finally:
            with self._lock:
                del self._answers[call.number]
        if answer.kind != "result":
            raise answer.value if answer.kind == "lost" else Refusal(answer.value)
        yield answer

    def _send(self, message: Settings | Call) -> None:
        try:
            self._connection.send(message)
        except OSError:  # Half a message may have gone, so no other can follow it.
            self._hang_up()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._connection.socket.shutdown(socket.SHUT_RDWR)

    def _allow_silence(self, seconds: float) -> None:
        self._silence = min(seconds, _LONGEST_TIMEOUT_SECONDS)
        self._connection.socket.settimeout(self._silence + HEARTBEAT_SECONDS)

    def _follow(self) -> None:
        try:
            lost = self._until_lost()
        except TimeoutError:
            lost = ClusterLost(f"it gave no answer for {self._silence:g} seconds")
        except Exception as error:  # Whatever it was, the calls must not wait for ever.
            detail = "The log may say why." if isinstance(error, OSError) else f"{error!r}."
            lost = ClusterLost("its driver ended", detail)
        end_session(self._process.pid, self._folder)
        self._process.wait()  # only now, since until then no other process can be given the session's number
        self._connection.close()
        with self._lock:
            self.lost, message = lost, DriverMessage("lost", lost)
            for answers in self._answers.values():
                answers.put(message)
        self.notify(message)

    def _until_lost(self) -> ClusterLost:
        while (message := self._connection.receive()).kind != "lost":
            if message.kind == "heartbeat":
                self._allow_silence(self.config.hang_seconds)
            if not message.call:
                self.notify(message)
            elif answers := self._answers.get(message.call):
                answers.put(message)
        return message.value

    def close(self) -> None:
        self._hang_up()
        self._thread.join()
