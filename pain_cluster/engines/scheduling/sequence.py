"""A request on its way through the model."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pain_cluster.engines.request import Request

NO_SLOTS = np.zeros(0, np.int64)


@dataclass(eq=False, slots=True)
class TokenSequence:
    id: str
    request: Request
    prompt: np.ndarray  # the request's tokens, and any that it generated before it was started again
    known: int = 0  # how many of its tokens have reached the host
    computed: int = 0  # how many of its positions are in the KV cache, or will be after the steps under way
    rows: int = 0  # how many of those were computed for it
    # These have an entry for every position that it can come to compute.
    keys: np.ndarray = field(init=False)
    lower_keys: np.ndarray = field(init=False)  # as the lower layers see it
    slots: np.ndarray = field(init=False)  # where in the KV cache

    @property
    def length(self) -> int:
        """The last token of a reply never goes through the model."""
        return len(self.request.tokens) + self.request.max_tokens - 1

    @property
    def settled(self) -> int:
        """How many positions others can take from it."""
        return min(self.computed, self.known)

    def add_token(self, token: int) -> None:
        if self.known < len(self.keys):
            self.keys[self.known] += token
            self.lower_keys[self.known] += token
            self.known += 1


class Copy(NamedTuple):
    """Slots of the KV cache, in pairs."""

    sources: np.ndarray
    targets: np.ndarray


class Window(NamedTuple):
    """The positions of a sequence that a step runs."""

    sequence: TokenSequence
    start: int
    end: int
    copy: Copy | None = None  # of the positions before `start` in its block, if another sequence has them
