"""Reads a researcher's texts or chats, with the other columns of their file."""

import ast
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pain_cluster.errors import Refusal, refusing, require, require_known
from pain_cluster.files import content_hash
from pain_cluster.inputs.json_text import parse_json, read_json, respelled
from pain_cluster.inputs.tables import TableRow, read_table
from pain_cluster.inputs.text import exact_text, plain_name, read_text, require_few_rows

_CHAT_COLUMNS = ("messages", "conversations")
_COLUMNS = ("prompt", "text", *_CHAT_COLUMNS)
_SYSTEM, _SYSTEM_COLUMNS = "system", ("system", "system_prompt", "system_message")
_SHAREGPT_KEYS, _SHAREGPT_ROLES = {"from": "role", "value": "content"}, {"human": "user", "gpt": "assistant"}
_CHAT_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']""")
_DELIMITER = re.compile(r"[,;\t|]")
_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_RENAMED, _MOST_CELLS = "file_", 5_000_000

Chat = list[dict[str, Any]]


class PromptRow(NamedTuple):
    where: str  # such as "prompts.csv, row 7"
    prompt: str | Chat  # as the model is to get it, so a text here is raw
    cells: dict[str, Any]  # the other columns, by their names in the file


@dataclass(frozen=True)
class PromptFile:
    rows: list[PromptRow]
    types: dict[str, pa.DataType]  # of the other columns
    sent_as: str  # in words, for the plan and the pages

    @cached_property
    def ids(self) -> list[str]:
        """Each row's place and content. So a run can take rows that are added at the end, and no edited one."""
        return [f"{n:06}-{content_hash([row.prompt, row.cells])[:12]}" for n, row in enumerate(self.rows, 1)]

    @property
    def hash(self) -> str:
        return content_hash(self.ids)

    @property
    def layout(self) -> list[list[str]]:
        """The other columns' part of an identity, since all of a run's shards must have the same."""
        return [[name, str(kind)] for name, kind in self.types.items()]

    def columns_named(self, key: str, typed: Sequence[str]) -> list[str]:
        """The other columns that the setting `key` names, however it spells them."""
        spelling = {plain_name(name): name for name in self.types}
        names = [name if name in self.types else spelling.get(plain_name(name), name) for name in typed]
        require(self.types or not names, f"{key}: the file has no other column than its texts.")
        require_known(key, names, self.types)
        return list(dict.fromkeys(names))

    def fields(self, names: Mapping[str, str]) -> list[pa.Field]:
        """Here and in `summary`, `names` is from `names_beside`."""
        return [pa.field(names[column], kind) for column, kind in self.types.items()]

    def summary(self, names: Mapping[str, str]) -> dict[str, str]:
        """Lines for the plan."""
        kept = [column if name == column else f"{column} (as {name})" for column, name in names.items()]
        return {"sent as": self.sent_as} | ({"also kept": ", ".join(kept)} if kept else {})

    def names_beside(self, taken: Collection[str]) -> dict[str, str]:
        """What each other column is called in a table that has the columns `taken`. SQL ignores the case of names."""
        ours, names = {name.casefold() for name in taken}, {}
        for column in self.types:
            name = column
            while name.casefold() in ours or (name != column and name in self.types):
                name = _RENAMED + name
            ours.add(name.casefold())
            names[column] = name
        return names


def read_prompts(path: Path, column: str | None, send: str, system: str | None) -> PromptFile:
    """`send` says what a plain text becomes: `user`, a user's message, or `raw`, itself. `system` opens every chat."""
    require(not path.is_dir(), f"{path} is a folder. Name a file.")
    suffix = path.suffix.lower()
    require(
        suffix in _READERS,
        f'{path}: the name must end in one of {", ".join(_READERS)}. From a spreadsheet, save as "CSV UTF-8".',
    )
    table = _READERS[suffix](path, column)
    require(table, f"{path} holds no text or chat.")
    require_few_rows(len(table), path)
    keys = list(dict.fromkeys(key for row in table for key in row.cells))
    column = _prompt_column(keys, column, str(path))
    systems = [key for key in keys if _among(key, _SYSTEM_COLUMNS) and key != column]
    require(len(systems) < 2, f"{path} has the columns {' and '.join(systems)}. Keep one for the system message.")
    require(len(keys) * len(table) <= _MOST_CELLS, f"{path} is over the limit of {_MOST_CELLS:,} cells.")
    # Data frames save their index under an empty name, and spreadsheets their empty columns.
    kept = [key for key in keys if key != column and (key or any(row.cells.get(key) for row in table))]
    others = {key or "(unnamed)": _typed(table, key) for key in kept}
    rows, texts = [], 0
    for i, row in enumerate(table):
        prompt = _prompt_in(row, column)
        texts += isinstance(prompt, str)
        own = row.text(systems[0]) if systems and row.label(systems[0]) else None
        require(not (own and system), f"{row.where} has a system message, and system= gives another. Keep one.")
        cells = {name: values[i] for name, (_, values) in others.items()}
        rows.append(PromptRow(row.where, _as_sent(prompt, own or system, send, row.where), cells))
    ways = {
        "raw text, with no chat template (send=raw)": texts and send == "raw",
        "a user's message, in the model's chat template (send=user)": texts and send == "user",
        "a chat, in the model's chat template": texts < len(rows),
    }
    sent_as = " or ".join(way for way, used in ways.items() if used)
    return PromptFile(rows, {name: kind for name, (kind, _) in others.items()}, sent_as)


def _among(name: str, names: Sequence[str]) -> bool:
    return plain_name(name) in map(plain_name, names)


def _prompt_column(names: Sequence[str], chosen: str | None, where: str) -> str:
    found = [name for name in names if _among(name, [chosen] if chosen else _COLUMNS)]
    if not found:
        lacking = repr(chosen) if chosen else "prompt, text or messages"
        listed = ", ".join(repr(name[:30]) for name in names[:12])
        raise Refusal(f"{where} has no column {lacking}. Name the one to read with column=. It has {listed}.")
    require(len(found) == 1, f"{where} has both {' and '.join(found)}. Name the one to read with column=.")
    return found[0]


def _lines(path: Path, column: str | None) -> list[TableRow]:
    """One text a line, unless it is a table as a spreadsheet saves it, with tabs."""
    stripped = (line.strip("\ufeff").strip() for line in read_text(path).split("\n"))
    lines = [(number, line) for number, line in enumerate(stripped, 1) if line]
    require_few_rows(len(lines), path)
    number, first = lines[0] if lines else (1, "")
    cells = _headings(first)
    header = any(_among(cell, _COLUMNS) for cell in cells)
    if column or (header and "\t" in first) or all("\t" in line for _, line in lines):
        return _delimited(path, column)
    require(
        not (header and all(re.fullmatch(r"\w*", cell) for cell in cells)),
        f"{path}, line {number} looks like a header. Name a table .csv, or delete that line for one text a line.",
    )
    require(
        not re.fullmatch(r'\[|\{|\[?\s*\{\s*".*[}\]],?', first),
        f"{path}, line {number} looks like JSON. Name the file .json, or .jsonl if each line is one item.",
    )
    return [TableRow(f"{path}, line {number}", number, {"text": line}) for number, line in lines]


def _headings(line: str) -> list[str]:
    return [cell.strip().strip('"').strip() for cell in _DELIMITER.split(line)]


def _delimited(path: Path, column: str | None) -> list[TableRow]:
    top = [_headings(line) for line in read_text(path).split("\n", 50)[:50] if line.strip()] or [[]]
    wanted = [column] if column else _COLUMNS
    header = next((cells for cells in top if any(_among(cell, wanted) for cell in cells)), top[0])
    twice = [name for i, name in enumerate(header[:1000]) if name and name in header[:i]]
    column = _prompt_column(header, column, f"The header of {path}")
    require(not twice, f"{path}: the header has the column {''.join(twice[:1])!r} twice.")
    rows = read_table(path, [column])
    for row in rows:  # A cell can't tell empty text from none, nor show the spaces that were typed around a label.
        texts = {name: cell for name, cell in row.cells.items() if name == column or _among(name, _SYSTEM_COLUMNS)}
        row.cells.update({name: cell.strip() or None for name, cell in row.cells.items()} | texts)
    return rows


def _json(path: Path, column: str | None) -> list[TableRow]:
    content = read_json(path)
    if isinstance(content, dict):
        fields = [key for key in content if not key.startswith("_")]  # `_` marks a note
        one_row = any(_among(key, [column] if column else _COLUMNS) for key in fields)
        only = content[fields[0]] if len(fields) == 1 else None
        wrapped = isinstance(only, list) and not (one_row and _is_chat(only))
        require(
            wrapped or one_row,
            f"{path} must hold a list of texts, chats or objects, or an object with only such a list. "
            f"Its keys are {', '.join(map(repr, fields[:12]))}.",
        )
        content = only if wrapped else [content]
    require(isinstance(content, list), f"{path} must hold a list of texts, chats or objects.")
    require_few_rows(len(content), path)
    return _items(list(enumerate(content, 1)), path, "item", column)


def _json_lines(path: Path, column: str | None) -> list[TableRow]:
    lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    require_few_rows(len(lines), path)
    return _items([(n, parse_json(line.removeprefix("\ufeff"), path, n)) for n, line in lines], path, "line", column)


def _items(items: list[tuple[int, Any]], path: Path, noun: str, column: str | None) -> list[TableRow]:
    """Each is an object, a text or a chat, unless together they are the messages of one chat."""
    if not column and _is_chat(chat := [item for _, item in items]):
        return [TableRow(str(path), 1, {"messages": chat})]
    rows = []
    for number, item in items:
        where, name = f"{path}, {noun} {number}", column or "prompt"
        cells = respelled(item, [name, *_COLUMNS, *_SYSTEM_COLUMNS], where) if isinstance(item, dict) else {name: item}
        # Some rows may be texts and others chats, so each row has its own choice of column.
        filled = [key for key, value in cells.items() if value is not None]
        own = _prompt_column(filled if {name, *_COLUMNS} & set(filled) else list(cells), column, where)
        rest = {key: value for key, value in cells.items() if key != own and (column or key not in _COLUMNS)}
        prompt = _chat_from(cells[own], f"{where}: {own}") if own in _CHAT_COLUMNS else cells[own]
        rows.append(TableRow(where, number, {name: prompt} | rest))
    return rows


_READERS = {".txt": _lines, ".csv": _delimited, ".tsv": _delimited}
_READERS |= {".json": _json, ".jsonl": _json_lines, ".ndjson": _json_lines}


def _is_chat(items: list[Any]) -> bool:
    layouts = (_SHAREGPT_KEYS.keys(), set(_SHAREGPT_KEYS.values()))
    keys = ({plain_name(key) for key in item} if isinstance(item, dict) else set() for item in items)
    return bool(items) and all(any(layout <= found for layout in layouts) for found in keys)


def _prompt_in(row: TableRow, column: str) -> str | Chat:
    value, what = row.cells.get(column, ""), f"{row.where}: {column}"
    if isinstance(value, list) or _among(column, _CHAT_COLUMNS) or _CHAT_AS_TEXT.match(row.text(column)):
        return [_message(item, f"{row.where}, message {i}") for i, item in enumerate(_chat_from(value, what))]
    return row.text(column)


def _chat_from(value: Any, what: str) -> list[Any]:
    """A cell holds a chat as JSON, or as Python prints it, which is how pandas saves one."""
    if isinstance(value, str):
        text = exact_text(value, what).strip()
        errors = ValueError, SyntaxError, TypeError, RecursionError, MemoryError
        with refusing(f"{what} is not a list of messages in JSON", *errors):
            value = ast.literal_eval(text) if re.match(r"\[\s*\{\s*'", text) else json.loads(text)
    require(isinstance(value, list), f"{what} must be a list of messages, each with a role and a content.")
    require(value, f"{what} is empty.")
    return value


def _message(item: Any, where: str) -> dict[str, Any]:
    """Also from ShareGPT's layout, and with the content as a list of one part."""
    require(_is_chat([item]), f"{where} must be an object with a role and a content.")
    fields = respelled(item, [*_SHAREGPT_KEYS, *_SHAREGPT_KEYS.values()], where)
    if "role" not in fields:
        fields = {_SHAREGPT_KEYS.get(key, key): value for key, value in fields.items()}
    match fields["content"]:
        case [{"type": "text", "text": text}]:
            fields["content"] = text
    role = exact_text(fields["role"], f"{where}: role").strip().lower()
    content = exact_text(fields["content"], f"{where}: content", may_be_blank=True)
    return fields | {"role": _SHAREGPT_ROLES.get(role, role), "content": content}


def _as_sent(prompt: str | Chat, system: str | None, send: str, where: str) -> str | Chat:
    if isinstance(prompt, str):
        if send == "raw":
            require(not system, f"{where}: raw text can't have a system message. Give send=user, or leave that out.")
            return prompt
        prompt = [{"role": "user", "content": prompt}]
    opening = [{"role": _SYSTEM, "content": system}] if system else []
    if prompt[:1] == opening:
        return prompt
    require(not system or prompt[0]["role"] != _SYSTEM, f"{where} has two system messages to open with. Keep one.")
    return opening + prompt


def _typed(table: list[TableRow], key: str) -> tuple[pa.DataType, list[Any]]:
    """JSON's numbers and flags keep their type if the whole column has it. Anything else becomes text."""
    exact_text(key, f"{table[0].where}: the name of a column", may_be_blank=True)
    values = [row.cells.get(key) for row in table]
    # Data frames write NaN for a missing value.
    values = [None if isinstance(value, float) and math.isnan(value) else value for value in values]
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float} or (len(kinds) == 1 and kinds <= _TYPES.keys()):
        kind = _TYPES[float if float in kinds else kinds.pop()]
        with suppress(OverflowError, pa.ArrowException):  # A number that is too large for its type stays as text.
            return kind, pa.array(values, kind).to_pylist()
    texts = [value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False) for value in values]
    for row, text in zip(table, texts, strict=True):
        exact_text(text or "", f"{row.where}: {key}", may_be_blank=True)
    return pa.string(), texts
