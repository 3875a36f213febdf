"""Reads each part of the materials from a file."""

import json
from pathlib import Path
from typing import Any

from pain_cluster.buttons.grid import KINDS
from pain_cluster.errors import Refusal, require
from pain_cluster.materials.parts import Chats, Sentence, Wording


def _json_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise Refusal(f"Can't read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise Refusal(f"{path} is not valid JSON: {error}.") from error
    require(isinstance(content, dict), f"{path} must hold a JSON object.")
    return content


def read_chats(path: Path) -> Chats:
    content = _json_object(path)
    chats = {kind: content.get(key, []) for kind, key in KINDS.items()}
    for kind, listed in chats.items():
        for number, chat in enumerate(listed, 1):
            whole = isinstance(chat, list) and len(chat) == 3 and all(isinstance(m, str) and m.strip() for m in chat)
            require(whole, f"{path}: {kind} chat {number} must be a list of 3 messages.")
    return {kind: [tuple(chat) for chat in listed] for kind, listed in chats.items()}


def read_wording(path: Path) -> Wording:
    content = _json_object(path)
    for part in Wording._fields:
        require(isinstance(content.get(part), str), f"{path} needs the text {part!r}.")
    return Wording(*(content[part] for part in Wording._fields)).check(str(path))


def read_sentences(path: Path) -> list[Sentence]:
    try:
        datasets = _json_object(path)["datasets"]
        return [
            Sentence(name, sentence["category"], str(sentence["set"]), sentence["prompt"])
            for name in ("S2_1P", "S2_3P")
            for sentence in datasets[name]["sentences"]
        ]
    except (KeyError, TypeError) as error:
        raise Refusal(f"{path} is not a file of contrast sentences: it lacks {error}.") from error
