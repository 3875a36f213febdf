"""JSON, with nothing dropped on the way in."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pain_cluster.errors import Refusal
from pain_cluster.inputs.text import plain_name, read_text


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, path: Path, line: int | None = None) -> Any:
    """`line` is where `text` stands in a file of JSON Lines."""
    where = f"{path}, line {line}" if line else str(path)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise Refusal(f"{where}: the key {key!r} stands twice in one object. Merge the two or remove one.")
        return fields

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        place = f"{path}, line {line or error.lineno}, column {error.colno}"
        raise Refusal(f"{place}: not valid JSON ({error.msg}).{_advice(error, line)}") from error
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{where}: the JSON is nested too deeply or holds too long a number.") from error


def _advice(error: json.JSONDecodeError, line: int | None) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return " JSON has no comments."
    if rest.startswith(("'", "“", "”")):
        return " JSON needs straight double quotes."
    if (before.endswith(",") and rest.startswith(("]", "}"))) or rest.strip() == ",":
        return " Remove the last comma."
    if line:
        return " JSON Lines has one whole object on each line; a single JSON document must be named .json."
    if error.msg == "Extra data":
        return " A file with one object on each line must be named .jsonl."
    return ""


def respelled(fields: Mapping[str, Any], names: Iterable[str], where: str) -> dict[str, Any]:
    """`fields`, with each key that is one of `names`, however typed, spelled as in `names`."""
    spelling = {plain_name(name): name for name in names}
    result: dict[str, Any] = {}
    for key, value in fields.items():
        name = key if key.startswith("_") else spelling.get(plain_name(key), key)  # `_` marks a note
        if name in result:
            raise Refusal(f"{where}: the key {name!r} stands twice, spelled in two ways. Merge the two or remove one.")
        result[name] = value
    return result
