"""What a model is doing and what is wrong, in words for its viewers. None names a host, a path or a database."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.running.streaming import ClusterLost, Host

QUIET_SECONDS = 5.0  # that a loaded model may keep its viewers waiting before they are told


@dataclass
class LoopStatus:
    """The loop writes it, and any thread reads it."""

    doing: str = "The model loads when the first viewer connects."
    failure: Exception | None = None  # until the model is ready again
    waiting_since: float | None = None  # for a loaded model's next word

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self.waiting_since = time.monotonic()
        try:
            yield
        finally:
            self.waiting_since = None

    def told(self) -> tuple[str, dict[str, str]]:
        """One line on what the model is doing, and the notices by their subject."""
        since, failure = self.waiting_since, self.failure
        if since is not None and (seconds := time.monotonic() - since) >= QUIET_SECONDS:
            silence = f"Nothing has arrived from the model for {seconds:.0f} s. If that goes on, it is started again."
            return "Waiting for the model.", {"silence": silence}
        if isinstance(failure, ClusterLost):
            return self.doing, {"model": f"The model is down, since Ray, which runs it, failed: {failure.cause}."}
        return self.doing, {"model": "The model is down. The server's terminal says why."} if failure else {}


class TimedHost:
    """Times the model's tokens for a `LoopStatus`. Events won't do, since white space and special tokens make none."""

    def __init__(self, host: Host, status: LoopStatus) -> None:
        self.host, self.status = host, status

    def ready(self, spec: ModelSpec) -> None:
        self.host.ready(spec)

    def stream(self, request: Request) -> Iterator[int | Reply]:
        with self.status.waiting():
            for item in self.host.stream(request):
                self.status.waiting_since = time.monotonic()
                yield item


def database_notice(waiting: int) -> str:
    kept = (
        "New replies are kept" if not waiting else f"{waiting:,} {'reply is' if waiting == 1 else 'replies are'} kept"
    )
    return f"The archive's database is not taking replies. {kept} on the server, waiting for it."
