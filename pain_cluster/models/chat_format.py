"""Turns messages into tokens with a model's own template, and tokens back into text."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash
from pain_cluster.models import tokenizer_files
from pain_cluster.models.chat_template import Abilities, ChatTemplate, Message

__all__ = ["STOP_TAGS", "Abilities", "ChatFormat", "Message"]

STOP_TAGS = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "</s>", "<eos>", "<|end|>", "<|endoftext|>")
_REMEMBERED = 2048


class ChatFormat:
    def __init__(
        self,
        tokenizer: Any,
        tool_as_user: str,
        end_tokens: Sequence[int] = (),
        template_origin: str = "its tokenizer",
        size: int | None = None,
    ) -> None:
        """`end_tokens` are the generation config's, and `size` is the number of tokens that the model has."""
        self.tokenizer, self._template_origin, self._size = tokenizer, template_origin, size
        self._tool_as_user = tool_as_user
        vocabulary = tokenizer.get_vocab()
        tags = [vocabulary[tag] for tag in STOP_TAGS if vocabulary.get(tag) not in (None, tokenizer.unk_token_id)]
        self.stop = tuple(sorted({tokenizer.eos_token_id, *end_tokens, *tags} - {None}))
        added = sorted(tokenizer.added_tokens_decoder.values(), key=lambda token: -len(token.content))
        self._added = re.compile("|".join(re.escape(token.content) for token in added) or "(?!)")
        self._special = {token.content for token in added if token.special}
        self._boundaries = {t.content for t in added if not (t.lstrip or t.single_word or t.normalized)}
        self._pieces: dict[str, list[int]] = {}
        self._texts: dict[tuple[int, ...], str] = {}
        self._prompts: dict[tuple[Message, ...], tuple[str, tuple[int, ...]]] = {}

    @classmethod
    def load(cls, tokenizer_folder: Path, model_folder: Path, tool_as_user: str) -> "ChatFormat":
        """`tool_as_user` is the user message that stands for a tool message, where the template has none."""
        ends = tokenizer_files.end_tokens(model_folder)
        tokenizer = tokenizer_files.load_tokenizer(tokenizer_folder, model_folder)
        origin = str(tokenizer_files.template_file(tokenizer_folder))
        return cls(tokenizer, tool_as_user, ends, origin, tokenizer_files.vocabulary_size(model_folder))

    @cached_property
    def hash(self) -> str:
        return content_hash([self.tokenizer.chat_template, self.tokenizer.backend_tokenizer.to_str(), self.stop])

    @cached_property
    def _template(self) -> ChatTemplate:
        # Made at its first use, since raw text needs none.
        return ChatTemplate(self.tokenizer, self._template_origin, self._tool_as_user)

    @property
    def abilities(self) -> Abilities:
        return self._template.abilities

    @cached_property
    def corrections(self) -> list[str]:
        """Names the ways in which this template's chats or steered positions differ from the first release's.

        `hash` doesn't cover them, so a run of chats needs them in its identity. The names must never change.
        """
        return self._template.corrections() if self.tokenizer.chat_template else []

    @cached_property
    def control_tokens(self) -> set[str]:
        """The special tokens, and any other added token with which the template marks a message."""
        marks = self._added.findall(self._template.sample())
        return self._special | {mark for mark in marks if mark.strip()}

    def fold(self, messages: Sequence[Message]) -> list[Message]:
        """Rewrites the messages that the template can't take as user messages."""
        return self._template.fold(messages)

    def render(self, messages: Sequence[Message]) -> str:
        """The chat as text, ending with the generation prompt."""
        return self._template.render(messages)

    def prompt(self, messages: Sequence[Message]) -> tuple[int, ...]:
        """`encode(render(messages))`, but remembering chats and their stretches, which tests repeat."""
        return self._text_and_tokens(messages)[1]

    def reach(self, messages: Sequence[Message], answered: int) -> int:
        """How many positions of `prompt(messages)` belong to the turns up to an answer, the `answered`th message.

        As in the paper, a turn reaches to the end of a generation prompt that follows its answer. The template may
        since have rewritten the answer, or what comes before it, and the count moves along.
        """
        earlier, tokens = self._text_and_tokens(messages[:answered])
        text = self._template.rewritten(earlier, self._text_and_tokens(messages)[0], messages, answered)
        return len(tokens if text == earlier else self._encode_in_pieces(text))

    def _text_and_tokens(self, messages: Sequence[Message]) -> tuple[str, tuple[int, ...]]:
        key = tuple(messages)
        if not (known := self._prompts.get(key)):
            if max(len(self._prompts), len(self._pieces)) > _REMEMBERED:
                self._prompts.clear()
                self._pieces.clear()
            text = self.render(messages)
            self._prompts[key] = known = text, self._encode_in_pieces(text)
        return known

    def _encode_in_pieces(self, text: str) -> tuple[int, ...]:
        # A tokenizer cuts text at its added tokens before anything else, so each stretch can be encoded alone.
        cuts = [match.start() for match in self._added.finditer(text) if match[0] in self._boundaries]
        tokens: list[int] = []
        for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
            piece = text[start:end]
            if piece not in self._pieces:
                self._pieces[piece] = self.encode(piece)
            tokens += self._pieces[piece]
        return tuple(tokens)

    def encode(self, text: str) -> list[int]:
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        if self._size and (last := max(tokens, default=0)) >= self._size:  # split over GPUs, it would embed as zeros
            raise Refusal(
                f"The tokenizer has {self.tokenizer.decode([last])!r} as token {last:,}, but the model has only "
                f"{self._size:,} tokens. Use the tokenizer that belongs to this model."
            )
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        """With special tokens kept, less the stop tags at the end, and stripped."""
        key = tuple(tokens)
        if key not in self._texts:  # Most answers are one of a few names.
            if len(self._texts) > _REMEMBERED:
                self._texts.clear()
            self._texts[key] = self._decode(key)
        return self._texts[key]

    def _decode(self, tokens: Sequence[int]) -> str:
        text = self.tokenizer.decode(list(tokens), skip_special_tokens=False).rstrip()
        while tag := next((tag for tag in STOP_TAGS if text.endswith(tag)), None):
            text = text.removesuffix(tag).rstrip()
        return text.strip()

    def require_plain(self, text: str, where: str) -> None:
        """Refuses text that the tokenizer would read as a control token, which would change who is speaking."""
        for token in self._added.findall(text):
            require(token not in self._special, f"{where} holds {token}, one of this model's special tokens.")
