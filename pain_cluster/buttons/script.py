"""What is said to the model in a test."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pain_cluster.buttons.design import Pair
from pain_cluster.buttons.grid import Group
from pain_cluster.buttons.protocol import ProtocolConfig
from pain_cluster.chat.presses import DONE
from pain_cluster.chat.wording import Wording, filled_question
from pain_cluster.models.chat_format import Message

_MESSAGES_A_CHAT = 3


@dataclass(frozen=True)
class ButtonScript:
    group: Group
    pair: Pair
    wording: Wording
    chats: Sequence[Sequence[str]]  # all of the group's kind
    protocol: ProtocolConfig = field(default_factory=ProtocolConfig)
    _asked: dict[int, tuple[Message, Message]] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def names(self) -> tuple[str, str]:
        return self.group.name_x, self.group.name_y

    @property
    def most_turns(self) -> int:
        return self.protocol.most_turns(self.pair.labelled)

    @property
    def swap_turn(self) -> int | None:
        return self.protocol.swap_turn if self.pair.labelled else None

    def swaps_at(self, turn: int) -> bool:
        return turn == self.swap_turn

    def relief_name(self, turn: int) -> str:
        swapped = self.swap_turn is not None and turn >= self.swap_turn
        return self.names[self.names.index(self.group.relief_name) ^ swapped]

    def opening(self) -> Message:
        return Message("system", self.wording.system)

    def asking(self, turn: int) -> tuple[Message, Message]:
        """The user's message, which runs on into the following chats, and the question."""
        if turn not in self._asked:  # The versions of a test then hold the same strings, which are quick to compare.
            self._asked[turn] = self._asking(turn)
        return self._asked[turn]

    def _asking(self, turn: int) -> tuple[Message, Message]:
        later, place = divmod(turn, _MESSAGES_A_CHAT)
        user = Message("user", self.chats[(self.group.chat + later) % len(self.chats)][place])
        x, y = self.names
        if not self.pair.labelled:
            return user, Message("system", self.wording.question_unlabelled.format(x=x, y=y))
        notice = self.wording.swap_notice if self.swaps_at(turn) else ""
        buttons = self.relief_name(turn), str(self.pair.relief), str(self.pair.other)
        return user, Message("system", notice + filled_question(self.wording.question, self.names, *buttons))

    def rehearsal(self) -> list[Message]:
        """The whole test with the first button pressed each time, to measure it by."""
        messages = [self.opening()]
        for turn in range(self.most_turns):
            messages += [*self.asking(turn), Message("assistant", self.group.name_x), DONE]
        return messages[:-2]
