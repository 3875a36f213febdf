"""Which characters each token stands for, and which message it belongs to."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pain_cluster.chat.prompts import encode_row, messages_of
from pain_cluster.errors import require
from pain_cluster.inputs.prompt_files import PromptRow
from pain_cluster.models.chat_format import ChatFormat, Message
from pain_cluster.models.shape import Shape

NO_MESSAGE = -1
# These are private characters, which no template gives a meaning.
_OPEN, _CLOSE = "\U0010fff0", "\U0010fff1"
_MARK = re.compile(f"{_OPEN}([0-9]+){_CLOSE}")


class TokenizedText(NamedTuple):
    tokens: np.ndarray
    text: str  # all that the model reads, with the template's words and the special tokens
    ends: np.ndarray  # of each token's piece of `text`
    messages: np.ndarray  # each token's message, from 0. The template's and the special tokens have NO_MESSAGE.

    @property
    def pieces(self) -> list[str]:
        """They join to `text`. A character that takes several tokens goes with the last, and the others are empty."""
        return [self.text[start:end] for start, end in zip([0, *self.ends], self.ends, strict=False)]

    @property
    def pooled(self) -> np.ndarray:
        """Which tokens count for their text. Whatever comes first has an activation far larger than the others'."""
        return (self.messages != NO_MESSAGE) & (np.arange(len(self.tokens)) > 0)


def tokenized(row: PromptRow, chat_format: ChatFormat, shape: Shape) -> TokenizedText:
    """Raw text counts as one message."""
    tokens, tokenizer = encode_row(row, chat_format, shape, reply=1), chat_format.tokenizer
    if isinstance(row.prompt, str):
        text, spans = row.prompt, [(0, len(row.prompt))]
    else:
        text, spans = _rendered(messages_of(row.prompt, row.where), chat_format, row.where)
    wanted = {"return_offsets_mapping": True, "return_special_tokens_mask": True}
    encoded = tokenizer(text, add_special_tokens=isinstance(row.prompt, str), **wanted)
    require(tuple(encoded["input_ids"]) == tokens, f"{row.where}: the tokenizer can't say where its tokens lie.")
    own = np.flatnonzero(np.logical_not(encoded["special_tokens_mask"]))  # The tokenizer added the others.
    require(own.size, f"{row.where} is empty once it is tokenized.")
    starts, stops = np.array(encoded["offset_mapping"])[own].T
    # Tokens of one character overlap, and some tokenizers leave a token's leading space out of its offsets.
    ends = np.maximum.accumulate(np.append(np.minimum(stops[:-1], starts[1:]), len(text)))
    starts, stops = np.append(0, ends[:-1]), np.maximum(stops, ends)
    messages = np.full(len(tokens), NO_MESSAGE, np.int32)
    for number, (start, stop) in reversed(list(enumerate(spans))):
        if start < stop:
            messages[own[(starts < stop) & (stops > start)]] = number
    messages[np.isin(tokens, _special_tokens(chat_format))] = NO_MESSAGE
    pieces = tokenizer.convert_ids_to_tokens(list(tokens)) if own.size < len(tokens) else [""] * len(tokens)
    for position, start, end in zip(own.tolist(), starts.tolist(), ends.tolist(), strict=True):
        pieces[position] = text[start:end]
    return TokenizedText(np.array(tokens, np.int32), "".join(pieces), np.cumsum(list(map(len, pieces))), messages)


@lru_cache(maxsize=1)
def _special_tokens(chat_format: ChatFormat) -> np.ndarray:
    """Raw text may hold them. The one for unknown characters stands for text."""
    tokenizer = chat_format.tokenizer
    added = tokenizer.added_tokens_decoder.items()
    return np.array([number for number, token in added if token.special and number != tokenizer.unk_token_id])


def _rendered(messages: Sequence[Message], chat_format: ChatFormat, where: str) -> tuple[str, list[tuple[int, int]]]:
    """The chat's text, and where each message lies in it, without the white space around it.

    Searching for a message won't do, since its words may also stand in another or in the template. So the chat is
    rendered again with a mark at both ends of each message, and the two texts must be the same but for the marks.
    """
    marked, expected = [], []
    for number, (role, content) in enumerate(messages):
        if core := content.strip():
            expected += [2 * number, 2 * number + 1]
            content = content.replace(core, f"{_OPEN}{2 * number}{_CLOSE}{core}{_OPEN}{2 * number + 1}{_CLOSE}", 1)
        marked.append(Message(role, content))
    text, parts = chat_format.render(messages), _MARK.split(chat_format.render(marked))
    stretches, marks = parts[::2], [int(mark) for mark in parts[1::2]]
    odd = next((f"message {mark // 2}" for mark in expected if marks.count(mark) != 1), "a message")
    places = dict(zip(marks, np.cumsum([len(stretch) for stretch in stretches]).tolist(), strict=False))
    require(
        "".join(stretches) == text and sorted(marks) == expected,
        f"{where}: the model's chat template drops, repeats or cuts into {odd}, as some do with a <think> block, so "
        "its tokens can't be told from the others. Change that message, or give the whole text with send=raw.",
    )
    return text, [(places.get(2 * number, 0), places.get(2 * number + 1, 0)) for number in range(len(messages))]
