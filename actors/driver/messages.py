"""What the server and the driver's process send to each other."""

import pickle
import socket
import threading
from typing import Any, Literal, NamedTuple

from pain_cluster.running.device import Load
from pain_cluster.running.settings import ClusterConfig

HEARTBEAT_SECONDS = 1.0


class Settings(NamedTuple):
    """The first message to the driver."""

    cluster: ClusterConfig
    loads: list[Load]
    devices: dict[str, str]  # by model, of those that an earlier driver found


class Call(NamedTuple):
    """Of a method of a `ServedModel`."""

    number: int
    model: str
    method: str
    arguments: bytes  # pickled apart, since reading them can import torch, and other calls mustn't wait for that


class DriverMessage(NamedTuple):
    """From the driver. A call gets any number of `item`s, and then a `result` or a `refusal`."""

    kind: Literal["item", "result", "refusal", "say", "show", "heartbeat", "lost"]
    value: Any = None
    call: int = 0


class Connection:
    """Any thread may send. Unlike multiprocessing's, it can time out in the middle of a message."""

    def __init__(self, end: socket.socket) -> None:
        self.socket, self._incoming, self._sending = end, end.makefile("rb"), threading.Lock()

    def send(self, message: Settings | Call | DriverMessage) -> None:
        content = pickle.dumps(message)
        with self._sending:
            self.socket.sendall(content)

    def receive(self) -> Any:
        """Raises an `OSError` if the other end has gone, or is silent for the socket's time limit."""
        try:
            return pickle.load(self._incoming)
        except (EOFError, pickle.UnpicklingError) as error:
            raise ConnectionError from error

    def close(self) -> None:
        self._incoming.close()
        self.socket.close()
