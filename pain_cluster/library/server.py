"""The child process that holds a `SteeredModel`'s engine, and what its parent can ask of it."""

import os
import time
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import Refusal
from pain_cluster.library.loading import checked_engine, device_for
from pain_cluster.running.compile_cache import own_compile_cache, use_compile_cache

_SECONDS_A_CALL = 0.25


class Loaded(NamedTuple):
    device: str
    dtype: str
    batch_size: int


class Progress(NamedTuple):
    finished: dict[int, Reply]  # by the parent's numbers
    tokens: int  # generated so far by the requests that are still running


class EngineServer:
    engine: Any

    def __init__(self, held: ExitStack) -> None:
        self.held = held
        self.numbers: dict[int, int] = {}  # by the request's id
        self.tokens: Counter[int] = Counter()

    def load(self, spec: ModelSpec, config: EngineConfig, device: str) -> Loaded:
        use_compile_cache(self.held.enter_context(own_compile_cache()))
        device = device_for(device, spec.shape)
        self.engine, dtype = checked_engine(spec, config, device)
        if (config.tensor_parallel or 1) > 1 or device == "cuda":  # Otherwise it has no processes of its own to end.
            self.held.callback(self.engine.close)
        return Loaded(device, dtype, self.engine.batch_size)

    def cancel(self) -> None:
        """Drops what an interrupted or failed call has left."""
        self.engine.cancel()
        self.numbers, self.tokens = {}, Counter()

    def work(self, requests: dict[int, Request]) -> Progress:
        for number, request in requests.items():
            self.numbers[id(request)] = number
            self.engine.submit(request, lambda _, number=number: self.tokens.update([number]))
        finished, deadline = {}, time.monotonic() + _SECONDS_A_CALL
        while self.numbers and time.monotonic() < deadline:
            for request, reply in self.engine.step():
                finished[number := self.numbers.pop(id(request))] = reply
                del self.tokens[number]
        return Progress(finished, self.tokens.total())


def serve(descriptor: int) -> None:
    """Runs until the parent says None or goes away. After a fault, nothing that the engine says can be trusted."""
    connection = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    with ExitStack() as held, suppress(EOFError, ConnectionError):
        server = EngineServer(held)
        while call := connection.recv():
            try:
                result = getattr(server, call[0])(*call[1:])
            except Exception as error:
                traceback.print_exc()
                cause = str(error) if isinstance(error, Refusal) else f"The engine failed: {error!r}."
                connection.send(Refusal(cause))
                break
            connection.send(result)
    os._exit(0)  # Python's own exit would first spend seconds on what vLLM has imported.
