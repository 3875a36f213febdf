"""What a report's studies differ in, and how a sentence says which of them it is about."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.results.paths import cut
from pain_cluster.stats.methods.paragraph import either, quoted
from pain_cluster.stats.wording import listed, strength

# In the order in which they are named. A key that is not here is named by its own words.
_NAMES = {
    **dict.fromkeys(("model", "model.name", "model.revision", "model.template", "corrections"), "model"),
    **dict.fromkeys(("layer", "model.layer"), "layer"),
    "strength": "strength",
    **dict.fromkeys(("adapter", "model.adapter"), "adapter"),
    **dict.fromkeys(("monitor_layer", "model.monitor_layer"), "monitor layer"),
    "source": "whether they were imported from logs",
    "model.merge_adapter": "whether the adapter was merged",
    "model.dtype": "precision",
    "engine.name": "engine",
    "engine.batch_invariant": "whether kernels were batch-invariant",
    "protocol.top_p": "top-p",
    "design.names": "button names",
    "design.random_seeds": "random directions",
    "grid.cross": "what was crossed",
    "grid.exact": "whether exact chances were computed",
    "grid.first_press_only": "whether answers were drawn",
}
_TUNED = "whether it has an adapter"
_FACTORS = ("source", "model", "layer", "strength", _TUNED, "protocol.temperature", "protocol.top_p")


def differences(studies: list[PooledStudy]) -> Iterator[str]:
    if len(studies) < 2:
        return
    named: dict[str, str] = {}
    for key in dict.fromkeys([*_NAMES, *(key for study in studies for key in study.settings)]):
        values = _values(studies, key)
        # The monitor layer follows the steering layer, and changes no press.
        if len(values) > 1 and not (_name(key) == "monitor layer" and named.keys() & {"model", "layer"}):
            numbers = all(type(value) in (int, float) for value in values)
            shown = (
                map(strength, sorted(values)) if numbers else [quoted(cut(name)) for name in values if key == "model"]
            )
            named.setdefault(_name(key), f" ({either(shown)})" if numbers or key == "model" else "")
    what = listed([name + values for name, values in named.items()]) or "their settings"
    yield f"We report {len(studies)} studies, which differed in {what}."


def _values(studies: list[PooledStudy], key: str) -> list[Any]:
    """The distinct ones. A study that doesn't record the key, as a log may not, isn't known to differ in it."""
    return list({repr(study.settings[key]): study.settings[key] for study in studies if key in study.settings}.values())


def _name(key: str) -> str:
    match key.split("."):
        case ["design", "arms" | "pairs" | "directions" as table, name, *_]:
            return f"the definition of the {table.removesuffix('s')} {quoted(name)}"
    return _NAMES.get(key) or key.rpartition(".")[2].replace("_", " ")


def which_studies(studies: list[PooledStudy], chosen: list[PooledStudy]) -> str:
    """By one or two settings that pick out just those, or else by their names."""
    facts = {
        study: study.settings | {_TUNED: bool(study.settings.get("adapter") or study.settings.get("model.adapter"))}
        for study in studies
    }
    for keys in (*combinations(_FACTORS, 1), *combinations(_FACTORS, 2)):
        values = {key: list(dict.fromkeys(facts[study][key] for study in chosen)) for key in keys}
        picked = [study for study in studies if all(facts[study][key] in values[key] for key in keys)]
        if picked == chosen and None not in values.get("layer", ()):
            return " ".join(_factor(key, values[key]) for key in keys)
    return f"in the stud{'y' if len(chosen) == 1 else 'ies'} {listed([quoted(study.name) for study in chosen])}"


def _factor(key: str, values: list[Any]) -> str:
    if key == "source":
        return "in the imported studies" if values == ["log"] else "in the studies that we ran"
    if key == _TUNED:
        return "in the studies with an adapter" if values == [True] else "in the studies with no adapter"
    if key == "model":
        return f"for {listed([quoted(cut(name)) for name in values])}"
    return f"at {_name(key)} {either(map(strength, sorted(values)))}"
