"""The driver's process. It starts or joins Ray, runs the server's calls, and says when Ray is lost."""

import logging
import os
import pickle
import select
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import ray

from actors import ray_internals
from actors.cluster import Cluster
from actors.driver.messages import HEARTBEAT_SECONDS, Call, Connection, DriverMessage, Settings
from actors.driver.served_model import ServedModel
from actors.driver.session import end_session
from pain_cluster.errors import Refusal
from pain_cluster.running.streaming import ClusterLost


class Child:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.connection, self.connected = connection, threading.Event()
        say, show = partial(self._send, "say"), partial(self._send, "show")
        self.cluster = Cluster(settings.cluster, say)
        self.cluster.ends_with_ray = False
        self.models = {load.model.name: ServedModel(load, settings, say, show) for load in settings.loads}
        self.raylet, self.head = socket.socket(socket.AF_UNIX), ""

    def _send(self, kind: Any, value: object = None, call: int = 0) -> None:
        with suppress(OSError):  # The server has gone, and `take_calls` is about to find out.
            self.connection.send(DriverMessage(kind, value, call))

    def take_calls(self) -> NoReturn:
        while True:
            _in_thread(self._answer, self.connection.receive())

    def _answer(self, call: Call) -> None:
        try:
            arguments = pickle.loads(call.arguments)
            self.connected.wait()
            result = getattr(self.models[call.model], call.method)(*arguments)
            if isinstance(result, Generator):
                for item in result:
                    self._send("item", item, call.number)
                result = None
            self._send("result", result, call.number)
        except Exception as error:
            if self.connected.is_set():
                self._check_ray()  # If Ray is the cause, the server hears that first.
            self._send("refusal", _reason(error), call.number)

    def run_ray(self) -> None:
        try:
            self.cluster.connect()
            self.raylet.connect(ray_internals.raylet_socket())
            self.head = ray.get_runtime_context().gcs_address
        except Exception as error:
            verb = "started" if self.cluster.config.name == "local" else "joined"
            self._send("lost", ClusterLost(f"it can't be {verb}", _reason(error)))
            return
        self._send("heartbeat")
        self.connected.set()
        _in_thread(self._send_heartbeats)
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            self._check_ray()

    def _send_heartbeats(self) -> None:
        """Each needs an answer from the GCS, so a frozen one silences them. It finds a frozen raylet by itself."""
        here = ray.get_runtime_context().get_node_id()
        while any(node["NodeID"] == here and node["Alive"] for node in ray.nodes()):
            self._send("heartbeat")
            time.sleep(HEARTBEAT_SECONDS)
        self._check_ray()
        self._send("lost", ClusterLost("its raylet stopped answering"))

    def _check_ray(self) -> None:
        if _refuses(self.head):
            self._send("lost", ClusterLost("its head (the GCS) is gone"))
        elif select.select([self.raylet], [], [], 0)[0]:  # The raylet sends nothing, so it has closed the socket.
            self._send("lost", ClusterLost("its raylet died"))


def _refuses(address: str) -> bool:
    """A head that is only slow to answer may be back before Ray gives up on it."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), HEARTBEAT_SECONDS).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def _reason(error: Exception) -> str:
    if isinstance(error, Refusal):
        return str(error)
    logging.getLogger(__name__).error("Ray's driver failed", exc_info=error)
    return f"{error!r}."


def _in_thread(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def main(descriptor: int, folder: str) -> None:
    """Runs until the server goes away, however it does. `folder` is for temporary files."""
    os.set_inheritable(descriptor, False)
    tempfile.tempdir = folder
    connection = Connection(socket.socket(fileno=descriptor))
    try:
        child = Child(connection, connection.receive())
    except OSError:
        _end(folder)
    _in_thread(_until_the_server_goes, child, folder)
    child.run_ray()  # It is on this thread, since Ray's processes end with the thread that made them.
    threading.Event().wait()


def _until_the_server_goes(child: Child, folder: str) -> None:
    with suppress(OSError):
        child.take_calls()
    _end(folder)


def _end(folder: str) -> NoReturn:
    end_session(os.getpid(), folder)
    os._exit(0)
