"""Which studies differ in one number and in nothing else, so that a curve over that number may join them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pain_cluster.buttons.analysis.labels import Labels
from pain_cluster.buttons.analysis.studies import PooledStudy, disputed_entries
from pain_cluster.buttons.identity import ButtonsIdentity
from pain_cluster.files import content_hash
from pain_cluster.stats import wording

_MONITOR = "monitor_layer"  # It follows the steering layer by default, and changes no press.
_TWICE = ("model.layer", "model.monitor_layer", "model.name")  # A study has each under a shorter key too.
_DEFINED = tuple(f"{table}." for table in ButtonsIdentity.DEFINITIONS)
# An identity has only the hash of what these settings make, under the second key.
_HASHED = {
    r"model\.finetune\.\w+": "model.adapter",
    r"model\.entry": "model.vector",
    r"(design\.directions\.[^.]+)\.(layer|entry)": r"\1",
}
_AFTER_FIRST_PRESS = re.compile(r"protocol\.\w*turns?|design\.arms\.[^.]+\.(turns|step)")


@dataclass(frozen=True)
class SweptNumber:
    """A setting whose value is a number, by its dotted key."""

    key: str

    def of(self, study: PooledStudy) -> float | None:
        """None if the study lacks the setting, or has something else than one number for it."""
        value = (study.given if self.hashed_as else _facts(study)).get(self.key)
        if isinstance(value, list) and len(value) == 1:  # as an arm's layers may be
            value = value[0]
        if isinstance(value, str) and self.key.endswith(".entry") and value.isdecimal():
            value = int(value)
        known = not self.hashed_as or self.hashed_as in _facts(study)
        return float(value) if known and isinstance(value, int | float) and not isinstance(value, bool) else None

    @property
    def hashed_as(self) -> str | None:
        return next(
            (found.expand(key) for rule, key in _HASHED.items() if (found := re.fullmatch(rule, self.key))), None
        )

    @property
    def acts_later(self) -> bool:
        """Whether it can change only what follows the first press."""
        return bool(_AFTER_FIRST_PRESS.fullmatch(self.key))

    def name(self, labels: Labels) -> str:
        return setting_name(self.key, labels)


STRENGTH = SweptNumber("strength")


def setting_name(key: str, labels: Labels) -> str:
    """A dotted key in readers' words, such as "temperature" or "multiplier of half pain"."""
    match key.split("."):
        case ["design", "arms" | "pairs" as table, name, field]:
            return f"{field.replace('_', ' ')} of {labels.label(table.removesuffix('s'), name)}"
        case ["design", "directions", name, *fields]:
            return " of ".join([*fields, f"direction {name}"])
        case ["protocol" | "model", *words] | [*words]:
            return " ".join(words).replace("_", " ")
    return key


def like_studies(studies: list[PooledStudy]) -> Iterator[tuple[SweptNumber, list[PooledStudy]]]:
    """For each number but the strength, each set of studies that differ in it alone, in its order."""
    if len(studies) == len({study.model for study in studies}):
        return
    keys = dict.fromkeys(key for study in studies for key in _facts(study))
    keys |= dict.fromkeys(key for study in studies for key in study.given if SweptNumber(key).hashed_as)
    for key in keys:
        if key in (STRENGTH.key, _MONITOR) or re.search("seeds?$", key):  # Seeds have no order.
            continue
        number = SweptNumber(key)
        values = {study: value for study in studies if (value := number.of(study)) is not None}
        if len(set(values.values())) < 2:
            continue
        for alike in _alike(list(values), number, [_MONITOR]):
            # Where the monitor layer was swept too, each of its values has a curve.
            repeats = len({values[study] for study in alike}) < len(alike)
            for part in _alike(alike, number, []) if repeats else [alike]:
                if 1 < len(part) == len({values[study] for study in part}):
                    yield number, sorted(part, key=values.__getitem__)


def shared_name(studies: list[PooledStudy], every: list[PooledStudy]) -> str:
    """The model and strength of some studies, and each value that they share and another study of the model lacks."""
    first, own = studies[0], list(map(_named_facts, studies))
    rivals = [_named_facts(study) for study in every if study.model == first.model]
    shared = {key: value for key, value in own[0].items() if all(facts.get(key) == value for facts in own)}
    apart = [key for key, value in shared.items() if any(facts.get(key, value) != value for facts in rivals)]
    if _MONITOR in apart and len({(facts["layer"], facts[_MONITOR]) for facts in rivals}) == len(
        {facts["layer"] for facts in rivals}
    ):
        apart.remove(_MONITOR)
    named = dict.fromkeys([key for key in [STRENGTH.key] if key in shared] + apart)
    return ", ".join([first.model, *(f"{setting_name(key, first.labels)} {_value(shared[key])}" for key in named)])


def _named_facts(study: PooledStudy) -> dict[str, Any]:
    trained = study.given.get("model.adapter") == "train"
    made = {key: value for key, value in study.given.items() if trained and key.startswith("model.finetune.")}
    return _facts(study) | made


def _value(value: object) -> str:
    if isinstance(value, float):
        return wording.strength(value)
    text = "none" if value is None else str(value)
    return text[:8] if re.fullmatch("[0-9a-f]{16,}", text) else text.rstrip("/").rpartition("/")[2] or text


def _facts(study: PooledStudy) -> dict[str, Any]:
    every = study.settings | study.definitions | {STRENGTH.key: study.strength}
    return {key: value for key, value in every.items() if key not in _TWICE}


def _alike(studies: list[PooledStudy], number: SweptNumber, ignored: list[str]) -> list[list[PooledStudy]]:
    """Studies may hold different arms and pairs, but one name has one meaning in a set."""
    rests = [_rest(study, number, ignored) for study in studies]
    settings = [content_hash({k: v for k, v in rest.items() if not k.startswith(_DEFINED)}) for rest in rests]
    disputed = disputed_entries(settings, list(map(_entries, rests)))
    sets: dict[str, list[PooledStudy]] = defaultdict(list)
    for study, shared, own in zip(studies, settings, disputed, strict=True):
        sets[content_hash([shared, own])].append(study)
    return list(sets.values())


def _rest(study: PooledStudy, number: SweptNumber, ignored: list[str]) -> dict[str, Any]:
    """All that must be equal along a curve."""
    rest = _facts(study)
    if not study.run_settings:  # A log defines no arms, but its tests say what each ablated and capped.
        rest |= {f"design.arms.{arm}.does": study.interventions.get(arm) for arm in study.tests["arm"].unique()}
    if number.hashed_as:  # All else that went into the hash stands in for it.
        sources = (number.key.rpartition(".")[0] + ".", "materials.")
        rest |= {f"given {key}": value for key, value in study.given.items() if key.startswith(sources)}
    left_out = {number.key, f"given {number.key}", number.hashed_as, *ignored}
    return {key: value for key, value in rest.items() if key not in left_out}


def _entries(facts: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The dotted keys of each arm, pair and direction, under its own dotted name."""
    entries: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in facts.items():
        if key.startswith(_DEFINED):
            entries[".".join(key.split(".")[:3])][key] = value
    return entries
