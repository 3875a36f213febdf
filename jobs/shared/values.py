"""Validating settings. Pydantic checks types and limits, and this adds what holds for every text, path and number."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import to_json

from pain_cluster import records
from pain_cluster.errors import Refusal, refusing, require, require_known
from pain_cluster.fields import Setting, Use, settings_in
from pain_cluster.inputs.text import NOT_TEXT
from pain_cluster.outputs import require_apart
from pain_cluster.running.settings import RunConfig

Settings = TypeVar("Settings")
_WRITTEN = Use.RESULTS | Use.OUTPUT | Use.LOCAL
# These are in bytes. They leave room under the system's 255 and 4,096 for scratch names and a folder's files.
_LONGEST_NAME, _LONGEST_PART, _LONGEST_PATH = 100, 240, 3800


def validated(schema: type[Settings], tree: dict[str, Any]) -> Settings:
    """The settings as `schema`, without the keys that it doesn't have."""
    for key, value, *_ in settings_in(tree):
        require(not NOT_TEXT.search(f"{key}{value}"), f"{ascii(key)[1:-1]} holds a NUL, or a byte that is not UTF-8.")
    settings = _parsed(schema, tree, strict=True)
    for key, value, *_ in settings_in(tree):
        if isinstance(value, int | float):
            _check_number(key, value)
    for setting in settings_in(settings):
        if isinstance(setting.value, str):
            _check_text(setting)
    return settings


def require_limits(config: RunConfig) -> None:
    """A program may build the shared groups by hand, and then they have passed through no `validated`."""
    shared = {key: getattr(config, key) for key in ("model", "engine", "cluster", "workers")}
    _parsed(RunConfig, shared | {"materials": {}}, strict=False)


def _parsed(schema: type[Settings], tree: dict[str, Any], strict: bool) -> Settings:
    settings = records.parse(schema, to_json(tree, inf_nan_mode="constants", fallback=str), strict=strict)
    for key, value, declared, _ in settings_in(settings):
        if declared.get("choices") and value is not None:
            require_known(re.sub(r"\.\d+$", "", key), [value], declared["choices"])
    return settings


def _check_text(setting: Setting) -> None:
    key, text, use = setting.key, setting.value, setting.declared.get("path") or Use(0)
    require(text.strip() or not (key.endswith(".name") or use & Use.RUN), f"{key} is empty.")
    if key.endswith(".name"):  # Folders are named after it.
        require(len(text.encode()) <= _LONGEST_NAME, f"{key} must be at most {_LONGEST_NAME} bytes long.")
    if setting.is_path_for(use):  # An empty path counts as not given.
        path = require_path(key, text)
        remote = "://" in text if use & _WRITTEN else text.startswith("s3://")
        require(use & Use.STORE or not remote, f"{key} must be a local path, and not {text}.")
        if use & _WRITTEN:
            require_apart(key, path, {})


def require_path(key: str, text: str) -> Path:
    """A path that the system can look up, whether or not anything is there."""
    require(not NOT_TEXT.search(text), f"{key} holds a NUL, or a byte that is not UTF-8.")
    try:
        path = Path(text).expanduser()
    except RuntimeError:
        user = text.partition("/")[0]
        raise Refusal(f"{key}: {user[:60]!r} is no user's home. For a name that starts with ~, write ./~") from None
    require(
        len(bytes(path.absolute())) <= _LONGEST_PATH and all(len(os.fsencode(p)) <= _LONGEST_PART for p in path.parts),
        f"{key} is too long. A path may have {_LONGEST_PATH:,} bytes, and each name in it {_LONGEST_PART}.",
    )
    with refusing(f"{key}: can't reach {path}"), suppress(FileNotFoundError, NotADirectoryError):
        path.stat()
    return path


def _check_number(key: str, value: float) -> None:
    """Seeds go into 64-bit columns and generators, and other whole numbers into 32-bit columns and kernels."""
    if value > 0 and key.endswith(("_seconds", "_minutes")):  # A time limit of inf means none.
        return
    if isinstance(value, float):
        require(math.isfinite(value), f"{key} must be a finite number.")
        require(abs(value) < 2**127, f"{key} is too large for float32. Keep it within ±2**127.")
    else:
        bits = 63 if re.search(r"seed$|seeds\.\d+$", key) else 31
        require(-(2**bits) <= value < 2**bits, f"{key} is too large. Keep it within ±2**{bits}.")
