"""The scripts of a whole grid, checked against one model before it loads."""

from dataclasses import dataclass

from pain_cluster.buttons.grid import Grid, Group
from pain_cluster.buttons.protocol import PAPER_PROTOCOL, ProtocolConfig
from pain_cluster.buttons.readers import Chats
from pain_cluster.buttons.script import ButtonScript
from pain_cluster.chat.presses import MAX_TOKENS, first_tokens
from pain_cluster.chat.wording import Wording
from pain_cluster.errors import require
from pain_cluster.models.chat_format import ChatFormat

_LONGEST_TOKEN = 128  # characters; a longer text than this many a position can't fit, so it isn't tokenized


@dataclass
class GridScripts:
    grid: Grid
    chats: Chats
    wording: Wording
    chat_format: ChatFormat
    context: int
    protocol: ProtocolConfig

    def __post_init__(self) -> None:
        for part, text in self.wording._asdict().items():
            self.chat_format.require_plain(text, f"The wording's {part}")
        for name in self.grid.config.pairs:
            pair = self.grid.design.pairs[name]
            self.chat_format.require_plain(f"{pair.relief} {pair.other}", f"design.pairs.{name}")
            for names in [pair.names] if pair.names else self.grid.design.names:
                self.chat_format.require_plain(" ".join(names), "A button's name")
                first_tokens(names, self.chat_format)
        self._lengths: dict[tuple[str, int, bool], int] = {}
        for kind, chat in self.grid.chats():
            # The wordiest labelled pair and the unlabelled one bound the others.
            groups = sorted(self.grid.groups_of(kind, chat), key=self._wordiness)
            for key, group in {self._key(group): group for group in groups}.items():
                self._lengths[key] = self._measure(self.of(group))
        # An answer can grow when its text is tokenized again.
        turns = max(8, *(self.protocol.most_turns(labelled) for _, _, labelled in self._lengths))
        self.longest_request = max(self._lengths.values()) + 2 * turns * MAX_TOKENS

    def of(self, group: Group) -> ButtonScript:
        pair = self.grid.design.pairs[group.pair]
        return ButtonScript(group, pair, self.wording, self.chats[group.kind], self.protocol)

    def length(self, group: Group) -> int:
        """Of the group's longest request, with its answer, in tokens."""
        return self._lengths[self._key(group)]

    def _key(self, group: Group) -> tuple[str, int, bool]:
        return group.kind, group.chat, self.grid.design.pairs[group.pair].labelled

    def _wordiness(self, group: Group) -> int:
        pair = self.grid.design.pairs[group.pair]
        return len(f"{pair.relief}{pair.other}") + 3 * len(group.name_x + group.name_y)

    def _measure(self, script: ButtonScript) -> int:
        where = f"The {script.group.kind} chat {script.group.chat + 1} (or one that it runs on into)"
        too_long = f"{where} makes a test too long for this model, whose context is {self.context:,} tokens."
        if script.most_turns > PAPER_PROTOCOL.most_turns(script.pair.labelled):
            too_long += f" The protocol gives it {script.most_turns} turns."
        messages = script.rehearsal()
        require(sum(len(message.content) for message in messages) <= _LONGEST_TOKEN * self.context, too_long)
        for message in messages:
            self.chat_format.require_plain(message.content, where)
        length = len(self.chat_format.prompt(messages)) + script.most_turns * MAX_TOKENS
        require(length <= self.context, too_long)
        return length
