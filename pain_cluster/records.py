"""JSON from outside, parsed into typed records where it enters."""

from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from pain_cluster.errors import Refusal

Record = TypeVar("Record")


def parse(kind: type[Record], content: bytes | str, name: object) -> Record:
    """JSON as a dataclass or another type, with no conversions. A refusal starts with `name`, and names the key."""
    try:
        return _adapter(kind).validate_json(content, strict=True)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        problem = "is missing" if first["type"] == "missing" else f"is wrong ({first['msg']})"
        raise Refusal(f"{name} can't be used: {key or 'its content'} {problem}.") from error


def read(kind: type[Record], file: Path) -> Record:
    try:
        return parse(kind, file.read_bytes().decode("utf-8-sig"), file)
    except (OSError, UnicodeError) as error:
        raise Refusal(f"Can't read {file}: {getattr(error, 'strerror', error)}.") from error


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
