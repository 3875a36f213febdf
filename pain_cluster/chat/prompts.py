"""A researcher's own prompts as tokens, and the replies to them as text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pain_cluster.engines.interventions import whole_number
from pain_cluster.errors import refusing, require, require_known
from pain_cluster.files import content_hash
from pain_cluster.inputs.prompt_files import PromptRow
from pain_cluster.models.chat_format import ChatFormat, Message
from pain_cluster.models.shape import Shape

ROLES = ("system", "user", "assistant", "tool")
# Raw text, a chat, or token ids.
Prompt = str | Sequence[Mapping[str, str] | Message] | Sequence[int]


def is_message(item: object) -> bool:
    return isinstance(item, Mapping | Message)


def messages_of(chat: Sequence[Any], name: str) -> list[Message]:
    """`name` says which prompt it is, in a refusal."""
    messages = []
    for number, item in enumerate(chat):
        where = f"{name}, message {number}"
        fields = item._asdict() if isinstance(item, Message) else item
        require(is_message(item) and {"role", "content"} <= fields.keys(), f"{where} needs a role and a content.")
        require_known(f"{where}, role", [fields["role"]], ROLES)
        require(isinstance(fields["content"], str), f"{where}: its content must be text.")
        unused = [key for key, value in fields.items() if key not in Message._fields and value]
        require(not unused, f"{where} has {', '.join(map(str, unused))}, which would not reach the model.")
        messages.append(Message(fields["role"], fields["content"]))
    return messages


def encode_prompt(prompt: Any, chat_format: ChatFormat, vocabulary: int, name: str) -> tuple[int, ...]:
    """Raw text gets the tokenizer's own special tokens, and a chat ends in the generation prompt."""
    prompt = prompt.tolist() if hasattr(prompt, "tolist") else prompt
    require(isinstance(prompt, str | list | tuple | range), f"{name} must be text, a chat or a list of token ids.")
    require(len(prompt), f"{name} is empty.")
    if isinstance(prompt, str):
        _require_unicode(prompt, name)
        tokens = tuple(chat_format.tokenizer.encode(prompt))
    elif any(map(is_message, prompt)):
        messages = messages_of(prompt, name)
        require(any(message.content.strip() for message in messages), f"{name} is empty: no message has any text.")
        for number, message in enumerate(messages):
            _require_unicode(message.content, name)
            chat_format.require_plain(message.content, f"{name}, message {number}")
        tokens = chat_format.prompt(messages)
    else:
        tokens = tuple(whole_number(token, f"{name}: a token id") for token in prompt)
    require(tokens, f"{name} is empty once it is tokenized.")
    last = max(tokens)
    require(last < vocabulary, f"{name} holds the token id {last:,}, but the model has only {vocabulary:,} tokens.")
    return tokens


def encode_row(row: PromptRow, chat_format: ChatFormat, shape: Shape, reply: int) -> tuple[int, ...]:
    """`encode_prompt` for a row of a file, which must leave room in the context for `reply` more tokens."""
    if isinstance(row.prompt, str):
        tokens = encode_prompt(row.prompt, chat_format, shape.vocabulary, row.where)
        start = chat_format.tokenizer.bos_token
        twice = tokens[:2] == (chat_format.tokenizer.bos_token_id,) * 2
        require(not twice, f"{row.where} starts with {start}, and the tokenizer adds another. Remove it.")
    else:
        require(
            chat_format.tokenizer.chat_template,
            f"{row.where} needs a chat template, and this model has none. For a base model, give texts and send=raw.",
        )
        # A template with no place for a system message puts it in the first user message.
        require(any(message["role"] == "user" for message in row.prompt), f"{row.where} has no user message.")
        tokens = encode_prompt(row.prompt, chat_format, shape.vocabulary, row.where)
    require(
        len(tokens) + reply <= shape.context,
        f"{row.where} is too long: it has {len(tokens):,} tokens, the run needs room for {reply:,} more, and the "
        f"model's context is {shape.context:,}.",
    )
    return tokens


def _require_unicode(text: str, name: str) -> None:
    with refusing(f"{name} is not valid text", UnicodeError):
        text.encode()


def reply_text(tokens: Sequence[int], chat_format: ChatFormat) -> str:
    """Without the stop token or any other special one. White space is kept, since raw text may go on with it."""
    said = tokens[:-1] if tokens[-1] in chat_format.stop else tokens
    return chat_format.tokenizer.decode(list(said), skip_special_tokens=True)


def draw_seed(seed: int, tokens: Sequence[int], repeat: int = 0) -> int:
    """A prompt's stream of draws. The steering is no part of it, so replies under two steerings are paired."""
    return int(content_hash(f"{seed}|{repeat}|".encode() + np.array(tokens, "<i8").tobytes())[:15], 16)
