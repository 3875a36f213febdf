"""Builds a reply from the numbers that each step gives for its request."""

import math
from dataclasses import dataclass, field

import numpy as np

from pain_cluster.engines.engine import OnToken
from pain_cluster.engines.request import Reply, Request


@dataclass
class Transcript:
    request: Request
    on_token: OnToken | None
    positions: int = 0
    tokens: list[int] = field(default_factory=list)
    readouts: list[list[float]] = field(default_factory=list)
    watched: list[tuple[float, ...]] = field(default_factory=list)
    nucleus: tuple[tuple[int, float], ...] = ()
    finite: bool = True
    read: np.ndarray | None = None

    def add(self, token: int, readouts: list[float], watched: list[float]) -> None:
        """`watched` is padded, so it is never empty, and its first entry shows whether the logits were finite."""
        if not self.tokens or self.request.forced:
            self.watched.append(tuple(watched[: len(self.request.watch)]))
        self.finite &= math.isfinite(sum(readouts) + watched[0])
        self.tokens.append(token)
        self.readouts.append(readouts)
        if self.on_token and self.finite:
            self.on_token(token)

    @property
    def wants_nucleus(self) -> bool:
        return self.request.nucleus and not self.tokens

    def set_nucleus(self, candidates: np.ndarray, chances: np.ndarray) -> None:
        kept = chances > 0
        self.nucleus = tuple(zip(candidates[kept].tolist(), chances[kept].tolist(), strict=True))

    @property
    def finished(self) -> bool:
        return not self.finite or len(self.tokens) == self.request.max_tokens or self.tokens[-1] in self.request.stop

    def reply(self) -> Reply:
        if not self.finite:
            return Reply.failed("the model's output is not finite; lower the strength or use a wider dtype")
        if self.request.read and (self.read is None or not np.isfinite(self.read).all()):
            return Reply.failed("the stream was not read at every position, or is not finite")
        before, after, monitor = zip(*self.readouts, strict=True)
        first, *later = self.watched
        rest = self.positions, self.nucleus, None, tuple(later), self.read
        return Reply(tuple(self.tokens), first, before, after, monitor, *rest)
