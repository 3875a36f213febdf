"""The embedded Ray's processes that no work waits for: its log monitor, its autoscaler's monitor and its dashboard."""

import logging
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil

from actors import ray_internals


class LateServices:
    """They take seconds to start, so a thread does that beside the work. `home` is Ray's private home folder."""

    def __init__(self, home: str, say: Callable[[str], None]) -> None:
        self.home, self.say = home, say
        self.processes: list[subprocess.Popen[bytes]] = []
        self.closed, self.starting = threading.Event(), threading.Lock()
        self.thread = threading.Thread(target=self._run, name="ray-services", daemon=True)

    def start(self) -> None:
        if self.thread.ident is None:
            self.thread.start()

    def _run(self) -> None:
        try:
            announce_dashboard(ray_internals.start_services({"HOME": self.home}, self._keep), self.say)
        except Exception as error:  # Ray raises a bare Exception when its dashboard can't start
            if not self.closed.is_set():
                logging.getLogger(__name__).error("%s", error)
                self.say("Ray's dashboard didn't start, and the log says why. The command goes on without it.")
        self.closed.wait()  # Ray's processes end with the thread that made them.

    def _keep(self, process: "subprocess.Popen[bytes]") -> None:
        with self.starting:
            self.processes.append(process)
            if self.closed.is_set():
                process.kill()

    def close(self) -> None:
        """They hold nothing that is worth a wait, so they are killed."""
        with self.starting:
            self.closed.set()
            for process in self.processes:
                _kill_with_children(process)
        if self.thread.ident is not None:
            self.thread.join()


def announce_dashboard(address: str | None, say: Callable[[str], None]) -> None:
    if address:
        say(f"Ray dashboard: http://{address} (`ray get-auth-token` prints its token)")


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    children = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.kill()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
