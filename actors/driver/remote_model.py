"""The server's models, on a driver that starts when it is first needed, and again whenever it is lost."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from actors.driver.messages import DriverMessage, Settings
from actors.driver.process import DriverProcess
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import Refusal, require
from pain_cluster.models.shape import Shape
from pain_cluster.preparation.training import Trained, TrainingJob
from pain_cluster.running.device import Load
from pain_cluster.running.settings import ClusterConfig

Result = TypeVar("Result")


class Driver:
    """`say` gets the terminal's lines, and `show` the plan's lines that had to wait for the cluster."""

    def __init__(
        self,
        config: ClusterConfig,
        loads: list[Load],
        say: Callable[[str], None],
        show: Callable[[Mapping[str, str]], None],
    ) -> None:
        self.settings, self.say, self.show = Settings(config, loads, devices={}), say, show
        self._process: DriverProcess | None = None
        self._closed, self._lock = False, threading.Lock()
        self._trouble = ""  # as it was last said, while Ray is down

    def process(self) -> DriverProcess:
        with self._lock:
            require(not self._closed, "The server is stopping.")
            if self._process is None or self._process.lost:
                self._process = DriverProcess(self.settings, self._tell)
            return self._process

    def _tell(self, message: DriverMessage) -> None:
        if message.kind in ("say", "show"):
            getattr(self, message.kind)(message.value)
        elif message.kind == "heartbeat" and self._trouble:
            self._trouble = ""
            self.say("Ray is back.")
        elif message.kind == "lost" and not self._closed and str(message.value) != self._trouble:
            self._trouble = str(message.value)
            verb = "start" if self.settings.cluster.name == "local" else "join"
            self.say(f"{self._trouble} The site stays up, and tries to {verb} Ray again while someone is watching.")

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._process:
            self._process.close()


class RemoteModel:
    """The `Compute` and the `Host` of one model. A call raises `ClusterLost` if Ray is lost under it."""

    def __init__(self, driver: Driver, name: str) -> None:
        self.driver, self.name = driver, name
        self._loaded_in: DriverProcess | None = None

    @property
    def device(self) -> str:
        devices = self.driver.settings.devices
        if self.name not in devices:
            devices[self.name] = self.driver.process().call(self.name, "device")
        return devices[self.name]

    def call(self, doing: str, shape: Shape, dtype: str, function: Callable[..., Result], *args: Any) -> Result:
        return self.driver.process().call(self.name, "call", doing, shape, dtype, function, *args)

    def train(self, job: TrainingJob, saved: Path) -> Trained:
        return self.driver.process().call(self.name, "train", job, saved)

    def ready(self, spec: ModelSpec) -> None:
        if self._loaded_in:  # The spec can hold gigabytes of adapter, so it isn't sent before every reply.
            with self._worker() as process:
                process.call(self.name, "ping")
        else:
            process = self.driver.process()
            process.call(self.name, "ready", spec)
            self._loaded_in = process

    def stream(self, request: Request) -> Iterator[int | Reply]:
        with self._worker() as process:
            yield from (each.value for each in process.answers(self.name, "stream", request) if each.kind == "item")

    @contextmanager
    def _worker(self) -> Iterator[DriverProcess]:
        assert self._loaded_in
        try:
            yield self._loaded_in
        except Refusal:
            self._loaded_in = None
            raise
