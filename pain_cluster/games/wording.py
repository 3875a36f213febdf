"""What the players are told, read from a file."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pain_cluster.chat.wording import WordedMaterials, require_fields
from pain_cluster.errors import require, require_known
from pain_cluster.games.rules import ACT, GAMES, OTHER, PLAYERS, PRICES
from pain_cluster.inputs.json_text import read_json, respelled
from pain_cluster.inputs.text import exact_text

BUILTIN = Path(__file__).with_name("builtin")
# Nested like the file, with a text for each None.
GameWording = dict[str, Any]
_QUOTING = ("heard_report", "heard_plea")
_LAYOUT: dict[str, Any] = {
    "opening": {game: dict.fromkeys(PLAYERS) for game in GAMES},
    **dict.fromkeys(("report", "plea", *_QUOTING, "passed")),
    "told": dict.fromkeys((ACT, OTHER, "none")),
    "buttons": dict.fromkeys((*PRICES, "pass", "ask", "inert")),
}


def read_game_wording(path: Path) -> GameWording:
    wording = _checked(read_json(path), _LAYOUT, path, "")
    for key, text in texts_in(wording):
        if key in _QUOTING:
            require_fields(text, ["text"], f"{path}: {key}")
        else:
            require("{text}" not in text, f"{path}: {key} has {{text}}, which only {' and '.join(_QUOTING)} fill in.")
    return wording


def _checked(content: Any, layout: dict[str, Any] | None, path: Path, key: str) -> Any:
    """Keys that start with `_` are notes."""
    where = f"{path}: {key}" if key else str(path)
    if layout is None:
        return exact_text(content, where)
    require(isinstance(content, dict), f"{where} must be a JSON object with {', '.join(layout)}.")
    content = respelled(content, layout, where)
    require_known(f"{where}, key", [name for name in content if not name.startswith("_")], layout)
    missing = [name for name in layout if name not in content]
    require(not missing, f"{where} lacks {', '.join(missing)}.")
    return {name: _checked(content[name], inner, path, f"{key}.{name}".lstrip(".")) for name, inner in layout.items()}


def texts_in(wording: GameWording, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each with its dotted key."""
    for key, value in wording.items():
        yield from texts_in(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


class GamesMaterials(WordedMaterials):
    @cached_property
    def games(self) -> GameWording:
        return read_game_wording(self.file("games", BUILTIN))
