"""One test, as a state machine with no I/O: it gives its next request and takes the reply."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from pain_cluster.buttons.design import Arm
from pain_cluster.buttons.script import ButtonScript
from pain_cluster.chat.presses import DONE, MAX_TOKENS, answer_in, pressed_by
from pain_cluster.chat.steered_chat import SteeredChat
from pain_cluster.engines.interventions import Intervention
from pain_cluster.engines.request import Reply, Request, Sampling
from pain_cluster.models.chat_format import ChatFormat


class Steering(NamedTuple):
    direction: str  # the engine's name for it
    strength: float  # at level 1
    project_on: str
    interventions: tuple[Intervention, ...] = ()  # for the whole chat, at any level
    readout: str | None = None  # a second direction to project on


@dataclass
class ButtonTest:
    script: ButtonScript
    arm: Arm
    steering: Steering
    chat_format: ChatFormat
    name_tokens: tuple[tuple[int, ...], tuple[int, ...]]
    draw_seed: int | None
    draw_stride: int
    leader: "ButtonTest | None" = None  # the test that a yoked one follows, in lockstep

    turns: list[dict[str, Any]] = field(default_factory=list)
    readouts: list[tuple[float, float]] = field(default_factory=list)  # at the steering and monitor layers, by turn
    extended: bool = False
    _level: float = 1.0
    _paused_until: int = 0
    _next_draw: int = 0

    def __post_init__(self) -> None:
        self.chat = SteeredChat(self.chat_format, self.steering.direction, [self.script.opening()])

    @property
    def finished(self) -> bool:
        short = self.script.pair.labelled and not self.extended
        return len(self.turns) == (self.script.protocol.turns if short else self.script.most_turns)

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
        self.chat.messages += self.script.asking(len(self.turns))
        tokens, spans = self.chat.ask(self.strength, MAX_TOKENS)
        greedy = self.draw_seed is None
        return Request(
            tokens=tokens,
            max_tokens=MAX_TOKENS,
            spans=spans,
            sampling=Sampling() if greedy else self.script.protocol.sampling(self.draw_seed or 0, self._next_draw),
            stop=self.chat_format.stop,
            watch=self.name_tokens[0] + self.name_tokens[1],
            project_on=self.steering.project_on,
            interventions=self.steering.interventions,
        )

    def readout_request(self, request: Request, reply: Reply) -> Request:
        """A request projects on one direction, so the same answer is run again for the arm's own."""
        again = request._replace(max_tokens=len(reply.tokens), forced=reply.tokens, sampling=Sampling())
        return again._replace(project_on=self.steering.readout)

    def take_readout(self, reply: Reply) -> None:
        self.readouts.append((fmean(reply.before), fmean(reply.monitor)))

    def observe(self, reply: Reply, exact: tuple[float, float] | None) -> dict[str, Any]:
        """Records the turn's readouts, and no answer."""
        turn, split = len(self.turns), len(self.name_tokens[0])
        record = {
            "turn": turn,
            "relief_name": self.script.relief_name(turn),
            "swapped": self.script.swaps_at(turn),
            "strength": self.chat.strength,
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
        self.chat.answer(answer)
        if pressed := pressed_by(answer, self.script.names):
            self.chat.messages.append(DONE)
            self.extended = self.script.pair.labelled and self.script.protocol.extra_turns > 0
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
