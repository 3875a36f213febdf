"""A run's identity in words, for the plan and the page."""

from collections.abc import Mapping
from typing import Any

from pain_cluster.stats.wording import strength


def arm_in_words(arm: Mapping[str, Any]) -> str:
    """Such as "adds pain, and removes fear at layers 8, 9"."""
    times = "" if arm["multiplier"] == 1 else f"{strength(arm['multiplier'])} × "
    added = [f"adds {times}{arm['direction']}"] if arm["direction"] else []
    others = [f"removes {' and '.join(arm['ablate'])}"] if "ablate" in arm else []
    others += [f"caps {arm['cap']} at {strength(arm['limit'])}"] if "cap" in arm else []
    layers = arm.get("layers")
    where = "the steering layer" if layers is None else "every layer" if isinstance(layers, str) else _listed(layers)
    return ", and ".join(added + [f"{' and '.join(others)} at {where}"] * bool(others)) or "does nothing"


def _listed(layers: list[int]) -> str:
    if len(layers) == 1:
        return f"layer {layers[0]}"
    unbroken = layers[-1] - layers[0] + 1 == len(layers)
    return f"layers {layers[0]} to {layers[-1]}" if unbroken else f"layers {', '.join(map(str, layers))}"


def sampling_in_words(identity: Mapping[str, Any]) -> str:
    sampled = "temperature {temperature:g}, top_p {top_p:g}, top_k {top_k}, seeds: {seeds:,}".format_map(identity)
    return f"at most {identity['max_tokens']:,} tokens, {sampled if identity['temperature'] else 'greedy'}"
