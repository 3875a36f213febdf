"""What an arm does to the residual stream, in any experiment: an addition, an ablation and a cap."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pain_cluster.engines.interventions import Ablate, Cap, Intervention
from pain_cluster.errors import Refusal, require, require_known
from pain_cluster.fields import setting
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.directions import PAIN, RANDOM, DirectionKey

ALL_LAYERS = "all"
_LAYER_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


@dataclass(kw_only=True)
class ArmSteering:
    """The addition acts first, at the steering layer. Then each of `layers` is ablated, and then capped.

    `ArmSteering(direction="pain", ablate="fear", layers="8-19")` adds pain, and leaves no fear after blocks 8 to 19.
    Call `check` before anything else, and `check_layers` once the model's depth is known.
    """

    direction: str | None = setting(None, "what to add: pain, random, one of design.directions, or none")
    multiplier: float = setting(1.0, "multiplies the strength")
    # OmegaConf has no type for one value or a list of them, so `check` tests the types of `ablate` and `layers`.
    ablate: Any = setting(None, "a direction to remove, or a list of directions whose whole span is removed")
    cap: str | None = setting(None, "a direction along which no projection stays above limit")
    limit: float | None = setting(None, "the cap's greatest projection on the unit vector")
    layers: Any = setting(None, "where ablate and cap act: 12, [8,12], 8-19 or all; by default the steering layer")

    @property
    def ablated(self) -> list[str]:
        """In an order of their own, since a span doesn't depend on the order that it was typed in."""
        return sorted(_listed(self.ablate))

    @property
    def intervenes(self) -> bool:
        """Whether it ablates or caps, which needs a study with `interventions = True`."""
        return bool(self.ablated or self.cap)

    @property
    def direction_names(self) -> list[str]:
        """Every direction that it uses. If `random` is among them, the arm has a version for each seed."""
        return list(dict.fromkeys(filter(None, (self.direction, *self.ablated, self.cap))))

    def direction_keys(self, seeds: Collection[int]) -> list[DirectionKey]:
        """The vectors that it needs, where `seeds` are those of the random directions."""
        return [key_of(name, seed) for name in self.direction_names for seed in (seeds if name == RANDOM else [None])]

    def check(self, key: str, defined: Collection[str]) -> None:
        """`key` is the arm's place in the settings, and `defined` the names under `design.directions`."""
        names = _listed(self.ablate)
        require(all(isinstance(name, str) for name in names), f"{key}.ablate takes a direction's name, or a list.")
        require(len(set(names)) == len(names), f"{key}.ablate lists a direction twice.")
        for part in ("direction", "ablate", "cap"):
            require_known(f"{key}.{part}", _listed(getattr(self, part)), [PAIN, RANDOM, *defined])
        require(self.direction or self.multiplier == 1, f"{key}.direction is missing, so multiplier would do nothing.")
        require(self.cap is None or self.limit is not None, f"{key}.limit is missing, and the cap needs one.")
        require(self.limit is None or self.cap, f"{key}.cap is missing, so limit would do nothing.")
        require(self.cap not in names, f"{key} both ablates and caps {self.cap}. Choose one.")
        require(
            self.layers is None or self.intervenes,
            f"{key}.layers says where ablate and cap act, and the arm has neither. The addition is at model.layer.",
        )
        listed_layers(self.layers, f"{key}.layers")

    def check_layers(self, key: str, depth: int) -> None:
        last = max(listed_layers(self.layers, f"{key}.layers"), default=0)
        require(last < depth, f"{key}.layers has {last}, but this model has layers 0 to {depth - 1}.")

    def intervention_settings(self) -> dict[str, Any]:
        """The ablation's and the cap's part of an identity, however they were typed. It is empty without them."""
        layers = listed_layers(self.layers) or self.layers
        given = {"ablate": self.ablated or None, "cap": self.cap, "limit": self.limit, "layers": layers}
        return {key: value for key, value in given.items() if value is not None}

    def interventions(
        self, vectors: Mapping[DirectionKey, Vector], seed: int | None, steering_layer: int, depth: int
    ) -> tuple[Intervention, ...]:
        """The ablation and the cap, at every position. The addition is not among them: it is the request's span."""
        layers = range(depth) if self.layers == ALL_LAYERS else listed_layers(self.layers) or [steering_layer]
        made: list[Intervention] = []
        if self.ablated:
            made.append(Ablate([vectors[key_of(name, seed)].values for name in self.ablated], layers))
        if self.cap and self.limit is not None:
            made.append(Cap(vectors[key_of(self.cap, seed)].values, layers, self.limit))
        return tuple(made)


def listed_layers(layers: Any, key: str = "layers") -> list[int]:
    """The numbers in a setting such as 12, [8,12] or 8-19. There are none for null or all, which need the model."""
    if layers in (None, ALL_LAYERS):
        return []
    numbers: list[int] = []
    for item in _listed(layers):
        found = _LAYER_RANGE.fullmatch(str(item))
        if not found or not (run := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise Refusal(f"{key}: {item!r} is not a layer or a range. Write 12, [8,12], 8-19 or all.")
        numbers += run
        require(len(set(numbers)) == len(numbers), f"{key} names a layer twice.")
    require(numbers, f"{key} is empty.")
    return sorted(numbers)


def key_of(name: str, seed: int | None) -> DirectionKey:
    """A direction's key in a version of an arm whose random direction has that seed."""
    return name, seed if name == RANDOM else None


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
