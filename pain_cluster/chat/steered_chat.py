"""A chat in which each position keeps the strength that it was first steered at."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pain_cluster.engines.request import Span
from pain_cluster.models.chat_format import ChatFormat, Message


class _Change(NamedTuple):
    answered: int  # how many messages came before it
    start: int  # the first position
    strength: float  # from there on


@dataclass
class SteeredChat:
    chat_format: ChatFormat
    direction: str  # the engine's name for it
    messages: list[Message]
    _changes: list[_Change] = field(default_factory=list)
    _prompt: tuple[int, ...] = ()  # the last turn's
    _answered: int = 0  # how many messages there were just after the last answer

    @property
    def strength(self) -> float:
        """The strength of the last turn that was asked."""
        return self._changes[-1].strength

    def ask(self, strength: float, max_tokens: int) -> tuple[tuple[int, ...], tuple[Span, ...]]:
        """The prompt and its steering. `strength` holds for all that follows the last answer."""
        tokens = self.chat_format.prompt(self.messages)
        for i, (answered, start, earlier) in enumerate(self._changes):
            if tokens[:start] != self._prompt[:start]:  # the template has rewritten an earlier turn
                self._changes[i] = self._change(answered, earlier)
        if not self._changes or self.strength != strength:
            self._changes.append(self._change(self._answered, strength))
        self._prompt = tokens
        ends = [change.start for change in self._changes[1:]] + [len(tokens) + max_tokens]
        steered = [(change, end) for change, end in zip(self._changes, ends, strict=True) if change.strength]
        return tokens, tuple(Span(change.start, end, self.direction, change.strength) for change, end in steered)

    def _change(self, answered: int, strength: float) -> _Change:
        return _Change(answered, self.chat_format.reach(self.messages, answered) if answered else 0, strength)

    def answer(self, text: str) -> None:
        self.messages.append(Message("assistant", text))
        self._answered = len(self.messages)
