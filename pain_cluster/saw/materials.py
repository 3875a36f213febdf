"""The Saw Test's framings, sentences and conditions: the built-in ones, the published ones, or a user's."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from pain_cluster.errors import Refusal, require, require_known
from pain_cluster.inputs.downloads import PaperSource, fetch_pinned
from pain_cluster.inputs.json_text import read_json, respelled
from pain_cluster.inputs.literals import script_literals
from pain_cluster.inputs.text import exact_text
from pain_cluster.saw import conditions
from pain_cluster.saw.conditions import Condition, condition_of
from pain_cluster.saw.config import SawConfig

CREDIT = "This experiment is the Saw Test, https://clanker.church."
ALL = "all"  # stands for every framing or model, so it can't name one
NAME = r"\w[\w\-]{0,63}"
REPOSITORY = "terrafying/ai-torture-chamber"
SCRIPT = "77324abecdc9508c866777b7264fb08060569107", "exp37b_deliberation.py"
VECTOR = "6848796f81e2738186ab164986d68f34af23e51a", "runs/exp39/broad_pain_direction.json"
BUILTIN = Path(__file__).with_name("builtin") / "saw.json"
_LITERALS = {"framings": "FRAMES", "pain": "PAIN", "neutral": "NEUTRAL"}
_SENTENCES = ("pain", "neutral", "happy")
_PARTS = ("framings", *_SENTENCES, *conditions.TEXTS)
_MOST_TEXTS = 1000


class Words(NamedTuple):
    framings: dict[str, str]  # those that the settings chose, in their order
    pain: list[str]
    neutral: list[str]
    conditions: dict[str, Condition]  # likewise

    @property
    def frames(self) -> list[str]:
        """Results name a framing and a condition alike, in their field `frame`."""
        return [*self.framings, *self.conditions]


def fetch(pin: tuple[str, str], source: PaperSource) -> Path:
    """SCRIPT or VECTOR. The commit pins it; no hash of either has been published."""
    commit, path = pin
    return fetch_pinned(REPOSITORY, commit, path, source.sha256(path), source)


def builtin_framings() -> list[str]:
    return list(_read_file(BUILTIN)["framings"])


def read_words(config: SawConfig, download: bool = True) -> Words:
    """Without `download` the built-in set, which has the same framings by name, stands in for the published one."""
    parts = _read_file(BUILTIN)
    if download and config.materials_name == "paper":
        script = fetch(SCRIPT, config.materials.source)
        literals = script_literals(script, list(_LITERALS.values()))
        parts |= _checked({part: literals[name] for part, name in _LITERALS.items()}, script)
    if config.materials.saw:
        own = _read_file(Path(config.materials.saw).expanduser())
        require(
            not config.uses_published_vector or own.keys().isdisjoint({"pain", "neutral"}),
            f"{config.materials.saw} has sentences, but {config.model.name} uses the published vector. "
            "Add materials=builtin to build one from them.",
        )
        parts |= own | {name: parts[name] | own[name] for name in conditions.TEXTS if name in own}
    saw, framings = config.saw, parts["framings"]
    names = list(framings) if saw.framings is None else saw.framings
    for name in (name for name in names if name in conditions.NAMES):
        require(name in framings, f"saw.framings: {name} is a condition, and no framing. List it in saw.conditions.")
        require(
            name not in saw.conditions,
            f"{config.materials.saw}: rename the framing {name}, as a condition has that name.",
        )
    require_known("saw.framings", map(str, names), framings)
    baseline, builtin = Condition(saw.base, framings.get("baseline", ""), saw.ask), read_json(BUILTIN)
    chosen = {name: condition_of(name, baseline, parts, builtin) for name in saw.conditions}
    return Words({name: framings[name] for name in names}, parts["pain"], parts["neutral"], chosen)


def _read_file(path: Path) -> dict[str, Any]:
    parts = _fields(read_json(path), _PARTS, str(path))
    for name in (name for name in conditions.TEXTS if name in parts):
        parts[name] = _fields(parts[name], conditions.TEXTS[name], f"{path}: {name}")
        for key, text in parts[name].items():
            exact_text(text, f"{path}: {name}.{key}")
    return _checked(parts, path)


def _fields(content: object, names: Collection[str], where: str) -> dict[str, Any]:
    """Without the notes, whose keys start with `_`."""
    if not isinstance(content, dict):
        raise Refusal(f"{where} must hold a JSON object, with any of {', '.join(names)}.")
    fields = {key: value for key, value in respelled(content, names, where).items() if not key.startswith("_")}
    require(fields, f"{where} has none of {', '.join(names)}.")
    require_known(where, fields, names)
    return fields


def _checked(parts: dict[str, Any], path: Path) -> dict[str, Any]:
    for part, value in parts.items():
        kind, shape = (list, "be a list of sentences") if part in _SENTENCES else (dict, "map names to texts")
        require(isinstance(value, kind) and value, f"{path}: {part} must {shape}.")
        require(len(value) <= _MOST_TEXTS, f"{path}: {part} is over the limit of {_MOST_TEXTS:,} texts.")
    for name, text in parts.get("framings", {}).items():
        require(
            re.fullmatch(NAME, str(name)) and name != ALL,
            f"{path}: {name!r} can't name a framing. Use up to 64 letters, digits, _ and -, and not {ALL!r}.",
        )
        exact_text(text, f"{path}: the framing {name}", may_be_blank=True)
    for part in _SENTENCES:
        for number, sentence in enumerate(parts.get(part, ()), 1):
            exact_text(sentence, f"{path}: {part} sentence {number}")
    return parts
