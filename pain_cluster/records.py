"""JSON from outside, parsed into typed records where it enters."""

from functools import cache
from pathlib import Path
from types import GenericAlias
from typing import Any, NotRequired, TypeVar, Union

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from pain_cluster.errors import Refusal, refusing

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


def layout(shape: Any) -> Any:
    """A type for JSON that is only to be checked, written as that JSON looks.

    `{"a": int, "b?": [X]}` is an object whose list `b` may be absent, `{str: X}` has any keys, and `(X, Y)` is either.
    """
    if isinstance(shape, tuple):
        return Union[*map(layout, shape)]
    if isinstance(shape, list):
        return GenericAlias(list, layout(*shape))
    if isinstance(shape, dict) and (kind := next((key for key in shape if isinstance(key, type)), None)):
        return GenericAlias(dict, (kind, layout(shape[kind])))
    if isinstance(shape, dict):
        keys = {key.rstrip("?"): NotRequired[layout(of)] if "?" in key else layout(of) for key, of in shape.items()}
        return TypedDict("object", keys)  # type: ignore[operator]
    return shape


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
    with refusing(f"Can't read {file}", OSError, UnicodeError):
        return parse(kind, file.read_bytes().decode("utf-8-sig"), file)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
