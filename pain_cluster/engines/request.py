"""Requests and replies. A request is a pure value: its reply depends on nothing else, up to rounding."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pain_cluster.engines.interventions import Intervention, Layers, layers_in, one_row, size_fault, units_of
from pain_cluster.errors import require

MAX_WATCHED = 16
LEAST_TEMPERATURE = 1e-4  # above 0. Far below it, the logits would overflow.


class Span(NamedTuple):
    """Adds `strength` × the named direction at the positions from `start` up to, but not including, `end`."""

    start: int
    end: int
    direction: str
    strength: float


class Sampling(NamedTuple):
    """Token `j` of the reply takes draw `first_draw + j` of the stream `seed`. Temperature 0 is greedy."""

    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int = 0
    first_draw: int = 0


class Reading(NamedTuple):
    """What to read from the stream that leaves each of `layers`, after that layer's steering."""

    layers: tuple[int, ...]
    # With float32 unit vectors [directions, width], the projections of every prompt position on them.
    # Without any, the whole stream at the prompt's last position.
    units: bytes = b""
    width: int = 0

    @classmethod
    def along(cls, directions: Mapping[str, ArrayLike], layers: Layers) -> "Reading":
        require(isinstance(directions, Mapping) and directions, "directions must give at least one vector, by name.")
        named = {f"The direction {name!r}": vector for name, vector in directions.items()}
        units = [units_of(one_row(vector, name), name) for name, vector in named.items()]
        widths = ", ".join(f"{name!r} has {unit.size:,}" for name, unit in zip(directions, units, strict=True))
        require(len({unit.size for unit in units}) == 1, f"The directions differ in width: {widths}.")
        return cls(layers_in(layers, "Reading"), np.concatenate(units).tobytes(), units[0].size)

    def fault_for(self, depth: int, width: int) -> str | None:
        return size_fault("Reading", self.layers, depth, self.width or width, width)


class Request(NamedTuple):
    tokens: tuple[int, ...]
    max_tokens: int
    spans: tuple[Span, ...] = ()  # in order, and not overlapping
    sampling: Sampling = Sampling()
    stop: tuple[int, ...] = ()
    watch: tuple[int, ...] = ()  # at most MAX_WATCHED tokens whose log-probability is wanted
    project_on: str | None = None  # the direction that the readouts are measured along
    nucleus: bool = False
    adapter: bool = True  # Only the start-up check turns it off.
    forced: tuple[int, ...] = ()  # `max_tokens` tokens that the reply takes in place of the sampler's
    # These two need an engine that was loaded for them (`Setup.interventions`).
    interventions: tuple[Intervention, ...] = ()  # in the order that they act, which is after the spans
    read: Reading | None = None
    model: str = ""  # which one is to answer, where a worker holds several

    @property
    def schedule(self) -> tuple[Span, ...]:
        """The spans, with one that runs to the end left open, so that it reads the same at every turn."""
        end = len(self.tokens) + self.max_tokens
        return tuple(span._replace(end=-1) if span.end >= end else span for span in self.spans)


class Reply(NamedTuple):
    """`tokens` includes the stop token. Each readout has one value for each position that produced a token."""

    tokens: tuple[int, ...]
    watched: tuple[float, ...]  # log-probabilities at the first token, at temperature 1
    before: tuple[float, ...]  # residual · unit direction at the steering layer, before the addition
    after: tuple[float, ...]  # the same just after it
    monitor: tuple[float, ...]  # the same at the monitor layer
    positions: int = 0  # that went through the model for this reply
    nucleus: tuple[tuple[int, float], ...] = ()  # (token, chance) that the sampler chose the first token among
    error: str | None = None
    watched_later: tuple[tuple[float, ...], ...] = ()  # at each later token of a forced reply
    read: np.ndarray | None = None  # float32 [prompt positions, layers, directions], or [1, layers, width]

    @classmethod
    def failed(cls, error: str) -> "Reply":
        return cls((), (), (), (), (), error=error)
