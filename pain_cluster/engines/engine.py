"""The one interface that every experiment runs on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from pain_cluster.engines.request import MAX_WATCHED, Reply, Request
from pain_cluster.models.shape import Shape
from pain_cluster.models.transformers_config import transformers_config

OnToken = Callable[[int], None]


@dataclass(frozen=True)
class Setup:
    """What an engine loads. Paths are on the machine that runs it."""

    weights: str
    adapter: str | None
    device: str
    dtype: str
    layer: int
    monitor_layer: int
    directions: dict[str, np.ndarray]
    max_length: int
    interventions: bool = False  # whether requests can intervene and read at any layer

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(transformers_config(Path(self.weights)), self.max_length)

    def fault_in(self, request: Request) -> str | None:
        """Why the request can't be answered as it stands, if it can't."""
        if request.max_tokens < 1:
            return "a request must ask for at least one token"
        if not 0 < len(request.tokens) <= self.max_length - request.max_tokens:
            return f"a prompt of {len(request.tokens):,} tokens doesn't fit a context of {self.max_length:,}"
        if len(request.watch) > MAX_WATCHED:
            return f"a request can watch at most {MAX_WATCHED} tokens"
        if len(request.forced) not in (0, request.max_tokens):
            return "a request must force all of its tokens or none"
        end = 0
        for span in request.spans:
            if span.direction not in self.directions or not end <= span.start < span.end:
                return f"{span} overlaps another, is empty or has an unknown direction"
            end = span.end
        for part in filter(None, (*request.interventions, request.read)):
            if not self.interventions:
                return "this engine was loaded without interventions, so a request can neither intervene nor read"
            if fault := part.fault_for(self.shape.depth, self.shape.width):
                return fault
        return None


class Engine(Protocol):
    capacity: int  # tokens whose KV it can keep
    batch_size: int

    def submit(self, request: Request, on_token: OnToken | None = None) -> None: ...

    def step(self) -> list[tuple[Request, Reply]]:
        """Does a little work, and gives the requests that it finished."""

    def close(self) -> None: ...


class EngineRouter(ABC):
    """Several engines behind one `submit` and `step`. Each request goes to the one that its `model` names."""

    capacities: dict[str, int]  # of each engine
    batch_size: int  # of all together

    @abstractmethod
    def submit(self, request: Request) -> None: ...

    @abstractmethod
    def step(self) -> list[tuple[Request, Reply]]: ...


def answer_all(engine: Engine | EngineRouter, requests: Iterable[Request]) -> list[Reply]:
    """The replies of an idle engine, in the order asked."""
    requests = list(requests)
    distinct = dict.fromkeys(requests)
    for request in distinct:
        engine.submit(request)
    replies: dict[Request, Reply] = {}
    while len(replies) < len(distinct):
        replies.update(engine.step())
    return [replies[request] for request in requests]
