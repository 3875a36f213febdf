"""Reads each part of the materials from a file: in the paper's JSON layout, or as a table."""

import difflib
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pain_cluster.buttons.grid import KIND_NAMED, KINDS
from pain_cluster.errors import Refusal, require, require_known
from pain_cluster.inputs.json_text import read_json, respelled
from pain_cluster.inputs.parts import (
    CONTROL_CATEGORIES,
    DATASETS,
    FIRST_PERSON,
    PAIN_CATEGORIES,
    Chats,
    Probe,
    Sentence,
    TrainingPair,
    Wording,
)
from pain_cluster.inputs.tables import DELIMITED, TableRow, listed_rows, read_table
from pain_cluster.inputs.text import exact_text, plain_name, require_few_rows

_MESSAGES = ("message_1", "message_2", "message_3")
_SENTENCE_COLUMNS = ("category", "set", "prompt")
# A line that starts with a kind and a delimiter, and then either has no space, unlike prose, or has all its cells.
_ROW_INSIDE_MESSAGE = re.compile(rf"\n(?:{'|'.join(KIND_NAMED)})([,;\t|])(?=\S|(?:(?:(?!\1).)*\1){{2}})", re.IGNORECASE)


def read_chats(path: Path) -> Chats:
    """Every kind is in the result, with no chats if the file has none of that kind."""
    content = _layout_or_rows(path, ("kind", *_MESSAGES))
    chats: Chats = {kind: [] for kind in KINDS}
    if isinstance(content, dict):
        chats |= _chats_by_kind(content, path)
        require(any(chats.values()), f"{path} has no chats. List them under {', '.join(KINDS.values())}.")
        return chats
    for row in content:
        kind = KIND_NAMED[_one_of(row, "kind", KIND_NAMED)]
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


def read_wording(path: Path) -> Wording:
    return Wording(*_named_texts(path, Wording._fields, may_be_blank=True)).check(str(path))


def read_probe(path: Path) -> Probe:
    return Probe(*_named_texts(path, Probe._fields, may_be_blank=False))


def _named_texts(path: Path, names: Sequence[str], may_be_blank: bool) -> list[str]:
    content = read_json(path)
    require(isinstance(content, dict), f"{path} must hold a JSON object with {', '.join(names)}.")
    content = respelled(content, names, str(path))
    for name in names:
        require(name in content, f"{path} needs the text {name!r}.")
    return [exact_text(content[name], f"{path}: {name}", may_be_blank=may_be_blank) for name in names]


def read_sentences(path: Path) -> list[Sentence]:
    """First-person sentences come first, and each dataset keeps its order."""
    content = _layout_or_rows(path, _SENTENCE_COLUMNS, ["dataset"])
    placed = _rows_by_dataset(content, path) if isinstance(content, dict) else _with_datasets(content)
    require_few_rows(len(placed), path)
    sentences = [
        Sentence(dataset, _one_of(row, "category", PAIN_CATEGORIES + CONTROL_CATEGORIES), _set(row), row.text("prompt"))
        for dataset, row in placed
    ]
    for sentence, (_, row) in zip(sentences, placed, strict=True):
        if sentence.set.isdecimal() != sentences[0].set.isdecimal():
            raise Refusal(
                f"{row.where}: set is {sentence.set!r}, but the first set is {sentences[0].set!r}. "
                "Give every set a number, or every set a name."
            )
    require(
        any(sentence.dataset == FIRST_PERSON for sentence in sentences),
        f"{path} has no first-person sentences ({FIRST_PERSON}), from which the vector is made.",
    )
    return sorted(sentences, key=lambda sentence: DATASETS.index(sentence.dataset))


def _rows_by_dataset(content: dict[str, Any], path: Path) -> list[tuple[str, TableRow]]:
    datasets = _field(content, "datasets", str(path))
    require(isinstance(datasets, dict), f"{path}: datasets must be an object with {' and '.join(DATASETS)}.")
    datasets = respelled(datasets, DATASETS, str(path))
    # The paper's file has further datasets. Without both of ours, though, another name may be one of them misspelt.
    if not all(name in datasets for name in DATASETS):
        require_known(f"{path}, dataset", [name for name in datasets if not name.startswith("_")], DATASETS)
    return [
        (name, row)
        for name in DATASETS
        if name in datasets
        for row in listed_rows(
            _field(datasets[name], "sentences", f"{path}, {name}"), path, f"{name} sentence", _SENTENCE_COLUMNS
        )
    ]


def _with_datasets(rows: list[TableRow]) -> list[tuple[str, TableRow]]:
    if any(row.label("dataset") for row in rows):
        return [(_one_of(row, "dataset", DATASETS), row) for row in rows]
    for row in rows:
        for column, value in row.cells.items():
            if isinstance(value, str) and plain_name(value) == plain_name(DATASETS[1]):
                raise Refusal(f"{row.where}: {value!r} stands under {column!r}. Name that column dataset.")
    return [(FIRST_PERSON, row) for row in rows]


def _set(row: TableRow) -> str:
    name = row.label("set")
    require(name, f"{row.where}: set is empty.")
    # Sets go into folds by name and in order, so 01, 1.0E+00 and 1 must be the same set.
    try:
        number = float(name)
    except ValueError:
        return name
    require(number.is_integer() and 0 <= number < 1e15, f"{row.where}: set is {name}, not a whole number or a name.")
    return str(int(number))


def read_pairs(path: Path) -> list[TrainingPair]:
    """Questions and answers for the fine-tune."""
    content = _layout_or_rows(path, TrainingPair._fields)
    if isinstance(content, dict):
        content = listed_rows(_field(content, "pairs", str(path)), path, "pair", TrainingPair._fields)
    return [TrainingPair(row.text("question"), row.text("answer")) for row in content]


def _layout_or_rows(
    path: Path, columns: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, Any] | list[TableRow]:
    """The paper's layouts are JSON objects. Anything else is a table."""
    if path.suffix.lower() != ".json":
        return read_table(path, columns, optional)
    content = read_json(path)
    return content if isinstance(content, dict) else listed_rows(content, path, "item", columns, optional)


def _field(content: Any, key: str, where: str) -> Any:
    fields = respelled(content, [key], where) if isinstance(content, dict) else {}
    require(key in fields, f"{where} must be an object with the key {key!r}.")
    return fields[key]


def _one_of(row: TableRow, column: str, known: Collection[str]) -> str:
    typed = row.label(column)
    require(typed, f"{row.where}: {column} is empty.")
    plain = plain_name(typed)
    name = next((name for name in known if plain_name(name) == plain), typed)
    require_known(f"{row.where}, {column}", [name], known)
    return name
