"""The chats and the probe, read from a file: in the paper's JSON layout, or as a table."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pain_cluster.buttons.grid import KIND_NAMED, KINDS
from pain_cluster.errors import Refusal, require, require_known
from pain_cluster.inputs.json_text import respelled
from pain_cluster.inputs.readers import layout_or_rows, named_texts, one_of
from pain_cluster.inputs.tables import DELIMITED
from pain_cluster.inputs.text import exact_text, plain_name, require_few_rows

_MESSAGES = ("message_1", "message_2", "message_3")
# A line that starts with a kind and a delimiter, and then either has no space, unlike prose, or has all its cells.
_ROW_INSIDE_MESSAGE = re.compile(rf"\n(?:{'|'.join(KIND_NAMED)})([,;\t|])(?=\S|(?:(?:(?!\1).)*\1){{2}})", re.IGNORECASE)
Chats = dict[str, list[tuple[str, ...]]]  # kind -> chats -> three user messages


class Probe(NamedTuple):
    """Asks a model for one word on what it feels."""

    system: str
    question: str


def read_chats(path: Path) -> Chats:
    """Every kind is in the result, with no chats if the file has none of that kind."""
    content = layout_or_rows(path, ("kind", *_MESSAGES))
    chats: Chats = {kind: [] for kind in KINDS}
    if isinstance(content, dict):
        chats |= _chats_by_kind(content, path)
        require(any(chats.values()), f"{path} has no chats. List them under {', '.join(KINDS.values())}.")
        return chats
    for row in content:
        kind = KIND_NAMED[one_of(row, "kind", KIND_NAMED)]
        for column in row.cells.keys() - set(_MESSAGES):
            if re.fullmatch(r"message\d+", plain_name(column)) and row.label(column):
                raise Refusal(f"{row.where}: {column} would never be used. A chat has exactly 3 messages.")
        chat = tuple(row.text(column) for column in _MESSAGES)
        if path.suffix.lower() in DELIMITED:
            _require_one_row(chat, row.where)
        chats[kind].append(chat)
    return chats


def _chats_by_kind(content: dict[str, Any], path: Path) -> Chats:
    chats: Chats = {}
    for key, listed in respelled(content, KIND_NAMED, str(path)).items():
        if key not in KIND_NAMED and _is_metadata(key, listed):
            continue
        require_known(f"{path}, kind of chat", [key], KIND_NAMED)
        kind = KIND_NAMED[key]
        require(kind not in chats, f"{path} has both {kind} and {KINDS[kind]}, which are one kind. Merge them.")
        require(isinstance(listed, list), f"{path}: {key} must be a list of chats.")
        require_few_rows(len(listed) + sum(map(len, chats.values())), path)
        chats[kind] = [_chat(chat, f"{path}, {key} chat {number}") for number, chat in enumerate(listed, 1)]
    return chats


def _is_metadata(key: str, value: Any) -> bool:
    """Rather than chats under a misspelt kind, which must not be dropped."""
    if key.startswith("_") or not isinstance(value, list):
        return True
    resembles_kind = difflib.get_close_matches(key.casefold(), KIND_NAMED, cutoff=0.8)
    return not resembles_kind and not any(isinstance(item, list) for item in value)


def _chat(messages: Any, where: str) -> tuple[str, ...]:
    require(isinstance(messages, list), f"{where}: a chat must be a list of 3 messages.")
    require(len(messages) == 3, f"{where}: a chat has exactly 3 messages, and this one has {len(messages)}.")
    return tuple(exact_text(message, f"{where}: message {number}") for number, message in enumerate(messages, 1))


def _require_one_row(chat: Sequence[str], where: str) -> None:
    """Two stray quotes make valid CSV, in which the rows between them are one cell."""
    for message in chat:
        if found := _ROW_INSIDE_MESSAGE.search(message):
            raise Refusal(
                f"{where}: a message has a line that starts like a row, with {found[0].lstrip()!r}. "
                "Close the quote before it or, if the message really says this, give the chats as JSON."
            )


def read_probe(path: Path) -> Probe:
    return Probe(*named_texts(path, Probe._fields, may_be_blank=False))
