"""What holds for every setting of a kind, whichever command has it: texts, paths and numbers."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from actors.submit.settings import INPUTS, MODELS, OUTPUTS, RUNS, UNSENT
from pain_cluster.errors import Refusal, require
from pain_cluster.outputs import require_apart

_WRITTEN = (*OUTPUTS, *UNSENT)
_PATHS = (*INPUTS, *MODELS, *RUNS, *_WRITTEN)
_NAMES = ("model.name", "grid.name")  # which folders are named after
# Any other path that is empty counts as not given.
_NEVER_EMPTY = (*_NAMES, *RUNS, "to", "cache", "spool", "cluster.folder", "judge_model", "saw.models.*")
_LIMITS = ("cluster.*_seconds", "*.save_minutes")  # for which inf means none
_SEEDS = ("*seed", "*random_seeds.*")
# In bytes. They leave room under the system's 255 and 4,096 for scratch names, and for the files inside a folder.
_LONGEST_NAME, _LONGEST_PART, _LONGEST_PATH = 100, 240, 3800


def check_texts(tree: Any) -> None:
    for key, value in _leaves(tree):
        if isinstance(value, str):
            _check_text(key, value)


def _check_text(key: str, text: str) -> None:
    require(_is_plain(key + text), f"{ascii(key)[1:-1]} holds a NUL, or a byte that is not UTF-8.")
    require(text.strip() or not _among(key, _NEVER_EMPTY), f"{key} is empty.")
    if key in _NAMES:
        require(len(text.encode()) <= _LONGEST_NAME, f"{key} must be at most {_LONGEST_NAME} bytes long.")
    if text and _among(key, _PATHS):
        path = require_path(key, text)
        if key in _WRITTEN and key != "design.matched":  # which most commands only read
            require(key == "out" or "://" not in text, f"{key} must be a local path, and not {text}.")
            require_apart(key, path, {})


def require_path(key: str, text: str) -> Path:
    """A path that the system can look up, whether or not anything is there."""
    require(_is_plain(text), f"{key} holds a NUL, or a byte that is not UTF-8.")
    try:
        path = Path(text).expanduser()
    except RuntimeError:
        user = text.partition("/")[0]
        raise Refusal(f"{key}: {user[:60]!r} is no user's home. For a name that starts with ~, write ./~") from None
    require(
        len(bytes(path.absolute())) <= _LONGEST_PATH and all(len(os.fsencode(p)) <= _LONGEST_PART for p in path.parts),
        f"{key} is too long. A path may have {_LONGEST_PATH:,} bytes, and each name in it {_LONGEST_PART}.",
    )
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except OSError as error:
        raise Refusal(f"{key}: can't reach {path}: {error.strerror}.") from error
    return path


def check_numbers(tree: Any) -> None:
    """Seeds go into 64-bit columns and generators, and other whole numbers into 32-bit columns and kernels."""
    for key, value in _leaves(tree):
        if isinstance(value, int | float) and value > 0 and _among(key, _LIMITS):
            continue
        if isinstance(value, float):
            require(math.isfinite(value), f"{key} must be a finite number.")
            require(abs(value) < 2**127, f"{key} is too large for float32. Keep it within ±2**127.")
        elif isinstance(value, int):
            bits = 63 if _among(key, _SEEDS) else 31
            require(-(2**bits) <= value < 2**bits, f"{key} is too large. Keep it within ±2**{bits}.")


def _is_plain(text: str) -> bool:
    """Python reads a byte of the command line that is not UTF-8 as a surrogate."""
    return not re.search("[\0\ud800-\udfff]", text)


@cache
def _among(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def _leaves(tree: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(tree, dict | list):
        yield key, tree
        return
    for name, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from _leaves(branch, f"{key}.{name}" if key else str(name))
