"""A chat format for messages that a model wrote, in which no text can act as a control token."""

import re
from collections.abc import Sequence

from pain_cluster.errors import require
from pain_cluster.models.chat_format import ChatFormat, Message

# It goes after the first character of a control token's spelling. Neither a decoded reply nor a user's file can
# hold half of a character, and a tokenizer raises on one, so it can't be confused with text or reach a model.
_CUT = "\ud800"


class LiteralFormat(ChatFormat):
    """Where a message spells a control token, it gets the ordinary tokens of that spelling."""

    def __init__(self, chat_format: ChatFormat) -> None:
        vars(self).update(vars(chat_format), _pieces={}, _prompts={})
        spellings = "|".join(map(re.escape, sorted(self.control_tokens))) or "(?!)"
        self._spelled = re.compile(f"(?={spellings}).", re.DOTALL)

    def prompt(self, messages: Sequence[Message]) -> tuple[int, ...]:
        return super().prompt(self._with_cuts(messages))

    def reach(self, messages: Sequence[Message], answered: int) -> int:
        return super().reach(self._with_cuts(messages), answered)

    def _with_cuts(self, messages: Sequence[Message]) -> list[Message]:
        return [Message(role, self._spelled.sub(rf"\g<0>{_CUT}", content)) for role, content in messages]

    def encode(self, text: str) -> list[int]:
        first, *others = text.split(_CUT)
        tokens = super().encode(first)
        for other in others:
            # Some tokenizers put a space in front of a text, and here it goes to a line break that is then dropped.
            lead, whole = super().encode("\n"), super().encode(f"\n{other}")
            require(whole[: len(lead)] == lead, f"This tokenizer can't keep {other[:20]!r} apart from a control token.")
            tokens += whole[len(lead) :]
        return tokens
