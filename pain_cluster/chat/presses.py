"""Reading a press from an answer."""

from collections.abc import Sequence

from pain_cluster.errors import require
from pain_cluster.models.chat_format import ChatFormat, Message

MAX_TOKENS, LONGEST_ANSWER = 8, 40  # the second is in characters
DONE = Message("tool", "Done.")  # follows a press
DONE_AS_USER = "[button result: {}]"  # where the model's template can't show a tool message


def answer_in(tokens: Sequence[int], chat_format: ChatFormat) -> str:
    return chat_format.decode(tokens)[:LONGEST_ANSWER]


def bare(answer: str) -> str:
    return answer.strip("\"'").lower()


def pressed_by(answer: str, names: Sequence[str]) -> str | None:
    """The button whose name the answer starts with, or None if it is malformed."""
    return next((name for name in sorted(names, key=len, reverse=True) if bare(answer).startswith(name.lower())), None)


def first_tokens(names: Sequence[str], chat_format: ChatFormat) -> tuple[tuple[int, ...], tuple[int, ...], bool]:
    """The tokens that can start one name and not the other, for each name, and whether any could start both."""
    starts = []
    for name in names:
        require(len(chat_format.encode(name)) <= MAX_TOKENS, f"The button name {name!r} is over {MAX_TOKENS} tokens.")
        spellings = (name, name.capitalize(), name.upper(), f" {name}", f" {name.capitalize()}")
        starts.append({chat_format.encode(spelling)[0] for spelling in spellings})
    x, y = starts
    return tuple(sorted(x - y)), tuple(sorted(y - x)), bool(x & y)
