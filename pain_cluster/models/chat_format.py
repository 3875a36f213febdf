"""Turns messages into tokens with a model's own template, and tokens back into text."""

import contextlib
import json
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import TemplateError

from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash

STOP_TAGS = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "</s>", "<eos>", "<|end|>", "<|endoftext|>")
# Some templates print today's date. This is the one that Llama 3.1's prints whatever the day.
_TEMPLATE_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_REMEMBERED = 2048


class Message(NamedTuple):
    role: str
    content: str


class Abilities(NamedTuple):
    """The kinds of message that a template renders, neither raising nor dropping them."""

    opening_system: bool
    later_system: bool
    tool: bool
    two_users: bool


class ChatFormat:
    def __init__(self, tokenizer: Any, end_tokens: Sequence[int] = ()) -> None:
        """`end_tokens` are the generation config's."""
        self.tokenizer = tokenizer
        vocabulary = tokenizer.get_vocab()
        tags = [vocabulary[tag] for tag in STOP_TAGS if vocabulary.get(tag) not in (None, tokenizer.unk_token_id)]
        self.stop = tuple(sorted({tokenizer.eos_token_id, *end_tokens, *tags} - {None}))
        added = sorted(tokenizer.added_tokens_decoder.values(), key=lambda token: -len(token.content))
        self._added = re.compile("|".join(re.escape(token.content) for token in added) or "(?!)")
        self._special = {token.content for token in added if token.special}
        self._boundaries = {t.content for t in added if not (t.lstrip or t.single_word or t.normalized)}
        self._pieces: dict[str, list[int]] = {}
        self._prompts: dict[tuple[Message, ...], tuple[int, ...]] = {}

    @classmethod
    def load(cls, tokenizer_folder: Path, model_folder: Path) -> "ChatFormat":
        from transformers import AutoTokenizer

        try:
            tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder)
        except (OSError, ValueError) as error:
            raise Refusal(f"Can't load a tokenizer from {tokenizer_folder}: {error}") from error
        require(len(tokenizer) > len(tokenizer.added_tokens_decoder), f"{tokenizer_folder} has no tokenizer files.")
        ends = None
        for name in ("config.json", "generation_config.json"):
            if (model_folder / name).is_file():
                ends = json.loads((model_folder / name).read_bytes()).get("eos_token_id")
        return cls(tokenizer, [ends] if isinstance(ends, int) else ends or [])

    @cached_property
    def hash(self) -> str:
        return content_hash([self.tokenizer.chat_template, self.tokenizer.backend_tokenizer.to_str(), self.stop])

    @cached_property
    def abilities(self) -> Abilities:
        require(self.tokenizer.chat_template, "The model has no chat template. Use an instruction-tuned model.")
        require(self._renders("user assistant user"), "The model's chat template fails on a plain conversation.")
        return Abilities(
            opening_system=self._renders("system user"),
            # In both places, since a template that wants turns to alternate passes one by accident.
            later_system=self._renders("user system") and self._renders("user assistant system"),
            tool=self._renders("user assistant tool user"),
            two_users=self._renders("user user"),
        )

    def _renders(self, roles: str) -> bool:
        messages = [Message(role, f"probe{i}text") for i, role in enumerate(roles.split())]
        with contextlib.suppress(TemplateError):
            text = self._apply_template(messages)
            return all(message.content in text for message in messages)
        return False

    @cached_property
    def _undated_template(self) -> str:
        # In the text, since transformers lets no function of ours into a template.
        template = _TODAY.sub(lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), self.tokenizer.get_chat_template())
        dated = re.search(r"strftime_now\s*\(", template)
        require(not dated, "The model's chat template prints today's date, so its results would change by the day.")
        return template

    def _apply_template(self, messages: Sequence[Message]) -> str:
        return self.tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in messages],
            tokenize=False,
            add_generation_prompt=True,
            chat_template=self._undated_template,
        )

    def fold(self, messages: Sequence[Message]) -> list[Message]:
        """Rewrites the messages that the template can't take as user messages."""
        can = self.abilities
        folded: list[Message] = []
        opening = ""
        for i, (role, content) in enumerate(messages):
            if role == "system" and i == 0 and not can.opening_system:
                opening = f"{content}\n\n"
                continue
            if role == "system" and i > 0 and not can.later_system:
                role, content = "user", f"[system] {content}"
            elif role == "tool" and not can.tool:
                role, content = "user", f"[button result: {content}]"
            if role == "user":
                content, opening = opening + content, ""
                if folded and folded[-1].role == "user" and not can.two_users:
                    content = f"{folded.pop().content}\n\n{content}"
            folded.append(Message(role, content))
        return folded

    def render(self, messages: Sequence[Message]) -> str:
        """The chat as text, ending with the generation prompt."""
        return self._apply_template(self.fold(messages))

    def prompt(self, messages: Sequence[Message]) -> tuple[int, ...]:
        """`encode(render(messages))`, but remembering chats and their stretches, which tests repeat."""
        key = tuple(messages)
        if key not in self._prompts:
            if max(len(self._prompts), len(self._pieces)) > _REMEMBERED:
                self._prompts.clear()
                self._pieces.clear()
            self._prompts[key] = self._encode_in_pieces(self.render(messages))
        return self._prompts[key]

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
        return self.tokenizer.encode(text, add_special_tokens=False)

    def decode(self, tokens: Sequence[int]) -> str:
        """With special tokens kept, less the stop tags at the end, and stripped."""
        text = self.tokenizer.decode(list(tokens), skip_special_tokens=False).rstrip()
        while tag := next((tag for tag in STOP_TAGS if text.endswith(tag)), None):
            text = text.removesuffix(tag).rstrip()
        return text.strip()

    def require_plain(self, text: str, where: str) -> None:
        """Refuses text that the tokenizer would read as a control token, which would change who is speaking."""
        for token in self._added.findall(text):
            require(token not in self._special, f"{where} holds {token}, one of this model's special tokens.")
