"""Reads sentences and training pairs from a file: in the paper's JSON layout, or as a table."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pain_cluster.errors import Refusal, require, require_known
from pain_cluster.inputs.json_text import read_json, respelled
from pain_cluster.inputs.parts import (
    DATASETS,
    FIRST_PERSON,
    PAIN_CATEGORIES,
    PAPER_CATEGORIES,
    Sentence,
    TrainingPair,
    plain_label,
)
from pain_cluster.inputs.tables import TableRow, listed_rows, read_table
from pain_cluster.inputs.text import MissingColumns, exact_text, plain_name, require_few_rows

_SENTENCE_COLUMNS = ("category", "set", "prompt")
# The columns of the label and of the text, in the order of trying. A file in the paper's layout may have notes
# under the other names, so it comes first.
_LAYOUTS = (_SENTENCE_COLUMNS, ("label", "text"), ("category", "prompt"), ("category", "text"), ("label", "prompt"))
_LONGEST_LABEL = 100


def named_texts(path: Path, names: Sequence[str], may_be_blank: bool) -> list[str]:
    content = read_json(path)
    require(isinstance(content, dict), f"{path} must hold a JSON object with {', '.join(names)}.")
    content = respelled(content, names, str(path))
    for name in names:
        require(name in content, f"{path} needs the text {name!r}.")
    return [exact_text(content[name], f"{path}: {name}", may_be_blank=may_be_blank) for name in names]


def read_sentences(path: Path) -> list[Sentence]:
    """First-person sentences come first, and each dataset keeps its order."""
    content, columns = _sentence_table(path)
    placed = _rows_by_dataset(content, path) if isinstance(content, dict) else _with_datasets(content)
    require_few_rows(len(placed), path)
    has_sets = "set" in columns or any(row.label("set") for _, row in placed)
    labels = _labels([row for _, row in placed], columns[0])
    sentences = [
        Sentence(dataset, name, _set(row) if has_sets else "", row.text(columns[-1]))
        for name, (dataset, row) in zip(labels, placed, strict=True)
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


def _sentence_table(path: Path) -> tuple[dict[str, Any] | list[TableRow], Sequence[str]]:
    """With the first of the layouts that fits it."""
    faults = []
    for columns in _LAYOUTS:
        try:
            return layout_or_rows(path, columns, ["dataset", "set"]), columns
        except MissingColumns as fault:
            faults.append(fault)
    raise max(faults, key=lambda fault: fault.nearness)


def _labels(rows: list[TableRow], column: str) -> list[str]:
    """Each has one spelling: the paper's if they are all the paper's categories, and otherwise the file's first."""
    typed = [row.label(column) for row in rows]
    for label, row in zip(typed, rows, strict=True):
        require(label, f"{row.where}: {column} is empty.")
        short = len(label) <= _LONGEST_LABEL and not re.search(r"[\x00-\x1f\x7f-\x9f]", label)
        require(short, f"{row.where}: {column} must be one line of plain text, of at most {_LONGEST_LABEL} characters.")
    paper = {plain_name(name): name for name in PAPER_CATEGORIES}
    if all(plain_name(label) in paper for label in typed):
        return [paper[plain_name(label)] for label in typed]
    # With a pain category, the file is the paper's with labels added or misspelt.
    mixed = any(paper.get(plain_label(label)) in PAIN_CATEGORIES for label in typed)
    spelling = paper if mixed else {}
    return [spelling.setdefault(plain_label(label), label) for label in typed]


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
        return [(one_of(row, "dataset", DATASETS), row) for row in rows]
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
    content = layout_or_rows(path, TrainingPair._fields)
    if isinstance(content, dict):
        content = listed_rows(_field(content, "pairs", str(path)), path, "pair", TrainingPair._fields)
    return [TrainingPair(row.text("question"), row.text("answer")) for row in content]


def layout_or_rows(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Any] | list[TableRow]:
    """The paper's layouts are JSON objects. Anything else is a table."""
    if path.suffix.lower() != ".json":
        return read_table(path, columns, optional)
    content = read_json(path)
    return content if isinstance(content, dict) else listed_rows(content, path, "item", columns, optional)


def _field(content: Any, key: str, where: str) -> Any:
    fields = respelled(content, [key], where) if isinstance(content, dict) else {}
    require(key in fields, f"{where} must be an object with the key {key!r}.")
    return fields[key]


def one_of(row: TableRow, column: str, known: Collection[str]) -> str:
    typed = row.label(column)
    require(typed, f"{row.where}: {column} is empty.")
    plain = plain_name(typed)
    name = next((name for name in known if plain_name(name) == plain), typed)
    require_known(f"{row.where}, {column}", [name], known)
    return name
