"""What the live loop asks of the place where a model runs."""

import queue
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Protocol

from pain_cluster.engines.engine import Engine
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import Refusal


class ClusterLost(Refusal):
    """Ray has stopped, through no fault of a model's. `cause` is fit for any viewer, and `detail` may name hosts."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause, detail)
        self.cause, self.detail = cause, detail

    def __str__(self) -> str:
        return f"Ray is down: {self.cause}. {self.detail}".rstrip()


class Host(Protocol):
    """Where one model runs. A refusal from it means that the model is gone, until the next `ready`."""

    def ready(self, spec: ModelSpec) -> None:
        """Loads the model, unless it is loaded and alive."""

    def stream(self, request: Request) -> Iterator[int | Reply]:
        """Each token as it is made, and last the reply."""


def streamed(engine: Engine, request: Request, thread: Executor) -> Iterator[int | Reply]:
    """`Host.stream` for an idle engine. It runs on `thread`, since an engine may make a whole reply in one step."""
    tokens: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def answer() -> Reply:
        engine.submit(request, tokens.put)
        while not (finished := engine.step()):
            pass
        return finished[0][1]

    reply = thread.submit(answer)
    reply.add_done_callback(lambda _: tokens.put(None))
    while (token := tokens.get()) is not None:  # not `yield from`: Ray sends values into a generator
        yield token
    yield reply.result()
