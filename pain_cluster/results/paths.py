"""Taking a machine's paths out of what is shown to others. A path often holds a person's name, or a project's."""

import re
from collections.abc import Callable
from typing import Any

_CUT = "…/"  # stands for the folders that were left out
_STARTS = re.compile(r"[/~]|\.\./|\w+://")
# A path in quotes may hold spaces. Any other ends at the first space or bracket.
_IN_TEXT = re.compile(
    r"""(?<=['"])~?/[^'"\n/]+/[^'"\n]*(?=['"])|(?<![\w/.…)\]])(?:file://|~\w*)?/(?:[^\s/'"<>()\[\]]+/)+[^\s'"<>()\[\]]*"""
)


def last_part(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def cut(path: str) -> str:
    """`/home/ann/calm.npy` becomes `…/calm.npy`. A path within the working folder stays, as a name on the Hub does."""
    return _CUT + last_part(path) if _STARTS.match(path) else path


def cut_in_text(text: str) -> str:
    """For a message, such as an error's."""
    return _IN_TEXT.sub(lambda found: _CUT + last_part(found[0]), text)


def with_texts(tree: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON, with `change` applied to each text among its values."""
    if isinstance(tree, dict):
        return {key: with_texts(value, change) for key, value in tree.items()}
    if isinstance(tree, list):
        return [with_texts(value, change) for value in tree]
    return change(tree) if isinstance(tree, str) else tree
