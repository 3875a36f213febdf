"""The probes of the start-up check, and the numbers that an engine must give for them.

The probes steer along random directions of their own, so the numbers hold for any vector and strength.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from pain_cluster.engines.interventions import Ablate, Add, Cap, Intervention
from pain_cluster.engines.request import MAX_WATCHED, Request, Span
from pain_cluster.errors import refusing
from pain_cluster.files import atomic

VERSION = 3  # of the probes and the file. It is in the file's name, so a new one only makes it again.
LENGTH, GENERATED = 96, 4
DIRECTIONS = ("check/0", "check/1")


class ProbeIntervention(NamedTuple):
    """It acts at every layer, with the first direction. An ablation removes both."""

    kind: str
    start: int
    end: int
    # An addition's strengths add up to this over the layers. A cap's limit is this share of the direction's norm.
    number: float = 0.0


class ProbeChat(NamedTuple):
    text: int
    spans: tuple[Span, ...]
    project_on: str
    interventions: tuple[ProbeIntervention, ...] = ()


_FIRST, _SECOND = DIRECTIONS
# Chats with the same text also show whether the KV cache keeps their steering apart, and share their lower
# layers' rows, both within a step and with an earlier one.
CHATS = (
    ProbeChat(0, (), _FIRST),
    ProbeChat(0, (Span(0, LENGTH, _FIRST, 1.0),), _FIRST),
    ProbeChat(0, (Span(0, 40, _FIRST, 1.0),), _SECOND),
    ProbeChat(1, (), _SECOND),
    ProbeChat(1, (Span(5, 34, _SECOND, -1.0), Span(50, 83, _FIRST, 1.0)), _FIRST),
    ProbeChat(1, (Span(20, LENGTH, _SECOND, 1.0),), _SECOND),
)
# The stream has little of a random direction, so the steering layer adds some for an ablation or a cap to take away.
_ADDED = (Span(0, LENGTH, _FIRST, 1.0),)
_ADDITION = ProbeIntervention("add", 20, 83, 2.0)
INTERVENED = {
    "an addition": ProbeChat(0, (), _FIRST, (_ADDITION,)),
    "an ablation": ProbeChat(0, _ADDED, _FIRST, (ProbeIntervention("ablate", 35, LENGTH),)),
    "a cap": ProbeChat(0, _ADDED, _FIRST, (_ADDITION, ProbeIntervention("cap", 10, 70, 0.25))),
}
# Ordinary text seldom brings attention scores near a soft cap, so in 16 bits its loss would pass for rounding. A model
# with one gets this chat too, with the input of attention in its first blocks multiplied by `Expected.gains`.
# Its steering is like no other's, so its KV blocks serve no other request.
SHARP_CHAT = ProbeChat(0, (Span(0, LENGTH, _SECOND, 0.0),), _FIRST)
ALL_CHATS = (*CHATS, *INTERVENED.values(), SHARP_CHAT)
# Once their chat is cached, these copy most, none or a little of a KV block, and some replies cross into a new one.
PROMPTS = (*(start + past for start in range(16, LENGTH, 16) for past in (-1, 1, 3)), LENGTH - GENERATED)
# The columns: log-probabilities, the projection just after the addition, that of each block's own output, and then
# that of what each block hands on.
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

    @property
    def depth(self) -> int:
        return (self.numbers.shape[-1] - LAYERS) // 2

    def request(self, chat: int, prompt: int) -> Request:
        """The start of a chat. The reply is forced to go on with its text, so rounding can't lead it elsewhere."""
        text, spans, project_on, interventions = ALL_CHATS[chat]
        tokens, length = tuple(self.texts[text].tolist()), PROMPTS[prompt]
        return Request(
            tokens[:length],
            GENERATED,
            spans,
            watch=tuple(self.watch[chat, prompt].tolist()),
            project_on=project_on,
            forced=tokens[length : length + GENERATED],
            interventions=tuple(map(self._intervention, interventions)),
        )

    def _intervention(self, probe: ProbeIntervention) -> Intervention:
        first, layers, (kind, start, end, number) = self.directions[0], range(self.depth), probe
        if kind == "add":
            return Add(first, layers, number / self.depth, start, end)
        if kind == "cap":
            return Cap(first, layers, number * float(np.linalg.norm(first)), start, end)
        return Ablate(self.directions, layers, start, end)

    def save(self, path: Path) -> None:
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, version=VERSION, **vars(self))

    @classmethod
    def read(cls, path: Path) -> "Expected":
        damage, advice = (BadZipFile, OSError, ValueError, EOFError, KeyError), "Delete it, and it is made again."
        with refusing(f"{path} is damaged", *damage, advice=advice), np.load(path) as arrays:
            return cls(*(arrays[field.name] for field in fields(cls)))
