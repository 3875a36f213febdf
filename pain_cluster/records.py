"""JSON from outside, parsed into typed records where it enters."""

from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from pain_cluster.errors import Refusal

Record = TypeVar("Record")
_PROBLEMS = {
    "missing": "is missing",
    "greater_than": "must be above {gt:,.16g}",
    "greater_than_equal": "must be at least {ge:,.16g}",
    "less_than": "must be below {lt:,.16g}",
    "less_than_equal": "must be at most {le:,.16g}",
    "too_long": "may have at most {max_length} items",
    # These two are only ever used to refuse what is empty.
    "too_short": "is empty",
    "string_pattern_mismatch": "is empty",
}


def parse(kind: type[Record], content: bytes | str, name: object = None, strict: bool = True) -> Record:
    """JSON as a dataclass or another type, with no conversions. A refusal starts with any `name`, and names the key."""
    try:
        return _adapter(kind).validate_json(content, strict=strict)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "its content"
        problem = _PROBLEMS.get(first["type"], "is wrong ({msg})").format(msg=first["msg"], **first.get("ctx", {}))
        raise Refusal(f"{name} can't be used: {key} {problem}." if name else f"{key} {problem}.") from error


def read(kind: type[Record], file: Path) -> Record:
    try:
        return parse(kind, file.read_bytes().decode("utf-8-sig"), file)
    except (OSError, UnicodeError) as error:
        raise Refusal(f"Can't read {file}: {getattr(error, 'strerror', error)}.") from error


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
