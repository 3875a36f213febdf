"""The probes of the start-up check, and the numbers that an engine must give for them.

The probes steer along random directions of their own, so the numbers hold for any vector and strength.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from pain_cluster.engines.request import MAX_WATCHED, Request, Span
from pain_cluster.errors import refusing
from pain_cluster.files import atomic

VERSION = 1  # of the probes and the file. It is in the file's name, so a new one only makes it again.
LENGTH, GENERATED = 96, 4
DIRECTIONS = ("check/0", "check/1")


class ProbeChat(NamedTuple):
    text: int
    spans: tuple[Span, ...]
    project_on: str


_FIRST, _SECOND = DIRECTIONS
# Chats with the same text also show whether the KV cache keeps their steering apart.
CHATS = (
    ProbeChat(0, (), _FIRST),
    ProbeChat(0, (Span(0, LENGTH, _FIRST, 1.0),), _FIRST),
    ProbeChat(0, (Span(0, 40, _FIRST, 1.0),), _SECOND),
    ProbeChat(1, (), _SECOND),
    ProbeChat(1, (Span(5, 34, _SECOND, -1.0), Span(50, 83, _FIRST, 1.0)), _FIRST),
    ProbeChat(1, (Span(20, LENGTH, _SECOND, 1.0),), _SECOND),
)
# Ordinary text seldom brings attention scores near a soft cap, so in 16 bits its loss would pass for rounding. A model
# with one gets this chat too, with the input of attention in its first blocks multiplied by `Expected.gains`.
# Its steering is like no other's, so its KV blocks serve no other request.
SHARP_CHAT = ProbeChat(0, (Span(0, LENGTH, _SECOND, 0.0),), _FIRST)
# Most prompts end just past a KV block, which makes them cheap once that is cached. One reply crosses into a new block.
PROMPTS = (*(start + past for start in range(16, LENGTH, 16) for past in (1, 2, 3)), 63, LENGTH - GENERATED)
# The columns: log-probabilities, the projection just after the addition, and that of each block's own output.
AFTER, LAYERS = MAX_WATCHED, MAX_WATCHED + 1


@dataclass(frozen=True)
class Expected:
    texts: np.ndarray  # [2, LENGTH] tokens
    directions: np.ndarray  # [2, width]
    gains: np.ndarray  # for SHARP_CHAT, one for each of the first blocks; none if the model has no soft cap
    watch: np.ndarray  # [chats, prompts, MAX_WATCHED] tokens
    numbers: np.ndarray  # [chats, prompts, GENERATED, columns], with every sum and product in float32
    rounding: np.ndarray  # how far from those transformers itself is, in the model's dtype

    def named_directions(self) -> dict[str, np.ndarray]:
        return dict(zip(DIRECTIONS, self.directions, strict=True))

    def request(self, chat: int, prompt: int) -> Request:
        """The start of a chat. The reply is forced to go on with its text, so rounding can't lead it elsewhere."""
        text, spans, project_on = (*CHATS, SHARP_CHAT)[chat]
        tokens, length = tuple(self.texts[text].tolist()), PROMPTS[prompt]
        return Request(
            tokens[:length],
            GENERATED,
            spans,
            watch=tuple(self.watch[chat, prompt].tolist()),
            project_on=project_on,
            forced=tokens[length : length + GENERATED],
        )

    def save(self, path: Path) -> None:
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, version=VERSION, **vars(self))

    @classmethod
    def read(cls, path: Path) -> "Expected":
        damage, advice = (BadZipFile, OSError, ValueError, EOFError, KeyError), "Delete it, and it is made again."
        with refusing(f"{path} is damaged", *damage, advice=advice), np.load(path) as arrays:
            return cls(*(arrays[field.name] for field in fields(cls)))
