"""Tells the user when Ray itself is lost.

A driver then blocks in Ray's native code, or is ended by it with a line in the log alone. No exception reaches it.
"""

import os
import select
import socket
import threading
from collections.abc import Callable

import ray

from actors import ray_internals

_LOOK_SECONDS = 5
_ENDING_SECONDS = 5  # for the command to end by itself, and release its locks
_RESUME = "What was saved is safe, and the same command goes on from there."


def watch_ray(say: Callable[[str], None], closed: threading.Event) -> None:
    """Until `closed` is set. If this node's raylet dies, the process ends."""
    raylet = socket.socket(socket.AF_UNIX)
    raylet.connect(ray_internals.raylet_socket())
    head = ray.get_runtime_context().gcs_address
    threading.Thread(target=_watch, args=(raylet, head, say, closed), name="watchdog", daemon=True).start()


def _watch(raylet: socket.socket, head: str, say: Callable[[str], None], closed: threading.Event) -> None:
    answered = True
    with raylet:
        # The raylet sends nothing, so the socket becomes readable only when it closes.
        while not select.select([raylet], [], [], _LOOK_SECONDS)[0]:
            before, answered = answered, _answers(head)
            if closed.is_set():
                return
            if before and not answered:
                say(f"Ray's head at {head} doesn't answer. Unless it comes back, this command will end. {_RESUME}")
    if ray.is_initialized() and not closed.is_set():
        say(f"Ray has stopped on this machine: its raylet died. {_RESUME}")
        if not closed.wait(_ENDING_SECONDS):
            os._exit(1)


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError:
        return False
    return True
