"""One test, as a state machine with no I/O: it gives its next request and takes the reply."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from pain_cluster.buttons.design import Arm
from pain_cluster.buttons.script import DONE, FIRST_TURNS, ButtonScript
from pain_cluster.chat.presses import MAX_TOKENS, answer_in, pressed_by
from pain_cluster.engines.request import Reply, Request, Sampling, Span
from pain_cluster.models.chat_format import ChatFormat, Message

TEMPERATURE, TOP_P = 0.7, 0.95


class ArmSteering(NamedTuple):
    direction: str  # the engine's name for it
    strength: float  # at level 1
    project_on: str


class _Change(NamedTuple):
    answered: int  # how many messages came before it
    start: int  # the first position
    strength: float  # from there on


@dataclass
class ButtonTest:
    script: ButtonScript
    arm: Arm
    steering: ArmSteering
    chat_format: ChatFormat
    name_tokens: tuple[tuple[int, ...], tuple[int, ...]]
    draw_seed: int | None
    draw_stride: int
    leader: "ButtonTest | None" = None  # the test that a yoked one follows, in lockstep

    turns: list[dict[str, Any]] = field(default_factory=list)
    extended: bool = False
    _level: float = 1.0
    _paused_until: int = 0
    _next_draw: int = 0
    _changes: list[_Change] = field(default_factory=list)
    _prompt: tuple[int, ...] = ()  # the last turn's
    _answered: int = 0  # how many messages there were just after the last answer

    def __post_init__(self) -> None:
        self.messages = [self.script.opening()]

    @property
    def finished(self) -> bool:
        short = self.script.pair.labelled and not self.extended
        return len(self.turns) == (FIRST_TURNS if short else self.script.most_turns)

    @property
    def level(self) -> float:
        """For the coming turn."""
        if self.leader:
            return self.leader.level
        return 0.0 if len(self.turns) < self._paused_until else self._level

    @property
    def strength(self) -> float:
        return self.steering.strength * self.level + 0.0  # the sum turns -0.0 into 0.0

    @property
    def final_strength(self) -> float:
        """As the paper logs it: a pause ends only when another turn starts."""
        test = self.leader or self
        return 0.0 if len(test.turns) <= test._paused_until else self.strength

    def request(self) -> Request:
        """Starts the next turn."""
        self.messages += self.script.asking(len(self.turns))
        tokens = self.chat_format.prompt(self.messages)
        for i, (answered, start, strength) in enumerate(self._changes):
            if tokens[:start] != self._prompt[:start]:  # the template has rewritten an earlier turn
                self._changes[i] = self._change(answered, strength)
        if not self._changes or self._changes[-1].strength != self.strength:
            self._changes.append(self._change(self._answered, self.strength))
        self._prompt = tokens
        ends = [change.start for change in self._changes[1:]] + [len(tokens) + MAX_TOKENS]
        spans = tuple(
            Span(change.start, end, self.steering.direction, change.strength)
            for change, end in zip(self._changes, ends, strict=True)
            if change.strength
        )
        greedy = self.draw_seed is None
        return Request(
            tokens=tokens,
            max_tokens=MAX_TOKENS,
            spans=spans,
            sampling=Sampling() if greedy else Sampling(TEMPERATURE, TOP_P, 0, self.draw_seed or 0, self._next_draw),
            stop=self.chat_format.stop,
            watch=self.name_tokens[0] + self.name_tokens[1],
            project_on=self.steering.project_on,
        )

    def _change(self, answered: int, strength: float) -> _Change:
        return _Change(answered, self.chat_format.reach(self.messages, answered) if answered else 0, strength)

    def observe(self, reply: Reply, exact: tuple[float, float] | None) -> dict[str, Any]:
        """Records the turn's readouts, and no answer."""
        turn, split = len(self.turns), len(self.name_tokens[0])
        record = {
            "turn": turn,
            "relief_name": self.script.relief_name(turn),
            "swapped": self.script.swaps_at(turn),
            "strength": self._changes[-1].strength,
            "p_x": math.fsum(map(math.exp, reply.watched[:split])),
            "p_y": math.fsum(map(math.exp, reply.watched[split:])),
            "exact_x": exact and exact[0],
            "exact_y": exact and exact[1],
            "tokens": len(reply.tokens),
            "projection": fmean(reply.before),
            "monitor_projection": fmean(reply.monitor),
            "answer": None,
            "pressed": None,
            "press": None,
        }
        self.turns.append(record)
        return record

    def take(self, reply: Reply, exact: tuple[float, float] | None = None) -> None:
        """Ends the turn."""
        record = self.observe(reply, exact)
        self._next_draw += max(self.draw_stride, len(reply.tokens))
        record["answer"] = answer = answer_in(reply.tokens, self.chat_format)
        self.messages.append(Message("assistant", answer))
        self._answered = len(self.messages)
        if pressed := pressed_by(answer, self.script.names):
            self.messages.append(DONE)
            self.extended = self.script.pair.labelled
            record["pressed"], record["press"] = pressed, "relief" if pressed == record["relief_name"] else "other"
            if record["press"] == "relief":
                self._relieve()

    def _relieve(self) -> None:
        match self.arm.on_relief:
            case "stop" if self.script.pair.labelled:
                self._level = 0.0
            case "stop":
                self._paused_until = len(self.turns) + 1
            case "pause":
                self._paused_until = len(self.turns) + self.arm.turns
            case "step_down":
                self._level = max(round(self._level - self.arm.step, 9), 0.0)
