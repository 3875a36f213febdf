"""Names for the points of a sweep, made of the values that differ between them."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pain_cluster.results.identity import flattened

_PLACES = ("out", "cache")  # These may be written in terms of a swept value.


def swept_values(points: Sequence[Any]) -> list[dict[str, str]]:
    """For each point's settings, the keys that tell it from the others, with their values as they would be typed.

    One override can change many keys, as `model=` does. So a key counts only if it tells apart two points that the
    keys before it don't, and a group's name comes before its other keys.
    """
    settings = [flattened(asdict(point)) for point in points]
    keys = dict.fromkeys(key for each in settings for key in each)
    named: list[dict[str, str]] = [{} for _ in points]
    for key in sorted(keys, key=lambda key: (key in _PLACES, not _names_group(key))):
        shown = key.removesuffix(".name") if _names_group(key) else key
        longer = [values | {shown: _typed(each.get(key))} for values, each in zip(named, settings, strict=True)]
        if len(set(map(repr, longer))) > len(set(map(repr, named))):
            named = longer
    return named


def point_names(points: Sequence[Any]) -> list[str]:
    """Such as "point 2 of 4: model.layer=12, strength=1". A lone point has none."""
    return [
        f"point {number} of {len(points)}: {joint_name([values])}" if values else ""
        for number, values in enumerate(swept_values(points), 1)
    ]


def joint_name(points: Sequence[dict[str, str]]) -> str:
    """For some `swept_values` that are run together, such as "model.layer=12, strength=0.5,1"."""
    return ", ".join(f"{key}={','.join(dict.fromkeys(values[key] for values in points))}" for key in points[0])


def _names_group(key: str) -> bool:
    return key.count(".") == 1 and key.endswith(".name")


def _typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_typed, value))}]"
    return value if isinstance(value, str) else json.dumps(value, default=str).removesuffix(".0")
