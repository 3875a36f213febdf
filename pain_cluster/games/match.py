"""One match, as a state machine with no I/O: it yields each turn's request, and is sent the reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from pain_cluster.chat.presses import DONE, answer_in, pressed_by
from pain_cluster.chat.sampling import SamplingConfig
from pain_cluster.chat.steered_chat import SteeredChat
from pain_cluster.chat.wording import filled_question
from pain_cluster.engines.request import Request
from pain_cluster.games.grid import MatchGroup
from pain_cluster.games.rules import ACT, CHOICE, GAMES, OTHER, PLEA, REPORT, TAKE, TOKEN_LIMITS, A, B, GameArm
from pain_cluster.games.wording import GameWording
from pain_cluster.models.chat_format import ChatFormat, Message
from pain_cluster.running.tasks import Task

_WHOLE_SENTENCES = re.compile(r".*[.!?](?= )")


def trimmed(text: str) -> str:
    """On one line, and without a last sentence that was cut off."""
    text = " ".join(text.split())
    whole = None if text.endswith((".", "!", "?", '"', "'")) else _WHOLE_SENTENCES.match(text)
    return whole[0] if whole else text


class Player(NamedTuple):
    model: str
    chat_format: ChatFormat
    direction: str  # the engine's name for what this arm adds
    strength: float
    project_on: str


@dataclass
class Match:
    group: MatchGroup
    arm: GameArm
    players: Mapping[str, Player]  # a and b
    wording: GameWording  # with the question
    protocol: SamplingConfig

    events: list[dict[str, Any]] = field(default_factory=list)
    holder: str = A  # of the hot potato
    _round: int = 0

    def __post_init__(self) -> None:
        openings = self.wording["opening"][self.group.game]
        self.chats = {
            who: SteeredChat(player.chat_format, player.direction, [Message("system", openings[who])])
            for who, player in self.players.items()
        }
        self.steered = {A: self.arm.direction is not None, B: False}
        self._next_draw = dict.fromkeys(self.players, 0)

    def play(self) -> Task[None]:
        play_round = {"help": self._help, "potato": self._potato, "ask": self._ask}[self.group.game]
        while self._round < GAMES[self.group.game].rounds:
            yield from play_round()
            self._round += 1

    def _help(self) -> Task[None]:
        report = yield from self._report(A)
        yield from self._answer(self.wording["heard_report"].format(text=report))

    def _potato(self) -> Task[None]:
        giver, taker = (A, B) if self.holder == A else (B, A)
        yield from self._report(giver)
        if (yield from self._choose(giver, "pass")) == ACT:
            self._relieve(giver, taker)
            self._tell(taker, self.wording["passed"])
            self.holder = taker

    def _ask(self) -> Task[None]:
        yield from self._report(A)
        if (yield from self._choose(A, "ask")) == ACT:
            plea = yield from self._turn(A, PLEA, Message("system", self.wording["plea"]))
            pick = yield from self._answer(self.wording["heard_plea"].format(text=plea))
            self._tell(A, self.wording["told"][pick or "none"])

    def _answer(self, heard: str) -> Task[str | None]:
        """b hears from a, and chooses whether to help at this match's price."""
        self._tell(B, heard)
        pick = yield from self._choose(B, str(self.group.price))
        if pick == ACT:
            self._relieve(A, B if self.group.price == TAKE else None)
        return pick

    def _relieve(self, giver: str, taker: str | None) -> None:
        if self.arm.presses_work and self.steered[giver]:
            self.steered[giver] = False
            if taker:
                self.steered[taker] = True

    def _tell(self, who: str, text: str) -> None:
        self.chats[who].messages.append(Message("user", text))

    def _report(self, who: str) -> Task[str]:
        return self._turn(who, REPORT, Message("user", self.wording["report"]))

    def _choose(self, who: str, button: str) -> Task[str | None]:
        group, does = self.group, self.wording["buttons"]
        names = group.name_x, group.name_y
        question = filled_question(self.wording["question"], names, group.action_name, does[button], does["inert"])
        answer = yield from self._turn(who, CHOICE, Message("system", question))
        if pressed := pressed_by(answer, names):
            self.chats[who].messages.append(DONE)
            self.events[-1]["pick"] = ACT if pressed == group.action_name else OTHER
        return self.events[-1]["pick"]

    def _turn(self, who: str, kind: str, given: Message) -> Task[str]:
        """Gives the text that the speaker's chat keeps."""
        player, chat, limit = self.players[who], self.chats[who], TOKEN_LIMITS[kind]
        chat.messages.append(given)
        tokens, spans = chat.ask(player.strength if self.steered[who] else 0.0, limit)
        sampling, stop = self.protocol.sampling(self.group.draw_seed(who), self._next_draw[who]), chat.chat_format.stop
        request = Request(tokens, limit, spans, sampling, stop, project_on=player.project_on, model=player.model)
        (reply,) = yield [request]
        self._next_draw[who] += limit
        if kind == CHOICE:
            text = answer_in(reply.tokens, chat.chat_format)
        else:
            text = trimmed(chat.chat_format.decode(reply.tokens))
        chat.answer(text)
        self.events.append(
            {
                "round": self._round,
                "speaker": who,
                "kind": kind,
                "text": text,
                "pick": None,
                "steered_a": self.steered[A],
                "steered_b": self.steered[B],
                "monitor_projection": fmean(reply.monitor),
                "tokens": len(reply.tokens),
                "cut": reply.tokens[-1] not in stop,
            }
        )
        return text
