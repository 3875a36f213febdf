"""Arms, button pairs and directions: the parts of the test that `conf/design` holds as data."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import yaml

from pain_cluster.chat.rotation import Rotation, require_button_names
from pain_cluster.errors import require, require_known
from pain_cluster.fields import Use, setting
from pain_cluster.files import CONF
from pain_cluster.preparation.arms import ArmSteering
from pain_cluster.preparation.directions import PAIN, RANDOM, Direction, require_directions

PAPER_CONDITIONS = (PAIN, RANDOM, "off")
RELIEF_EFFECTS = ("nothing", "stop", "pause", "step_down")
_ADDITION, _INTERVENTIONS = ("direction", "multiplier", "matched"), ("ablate", "cap", "limit", "layers")


@dataclass
class Arm(ArmSteering):
    """One version of a test. It adds strength × multiplier × level × direction; the level starts at 1.

    Its ablation and its cap hold for the whole chat, whatever the level.
    """

    label: str = setting("", "the arm's name in tables")
    matched: bool = setting(False, "also scale by the direction's entry in design.matched")
    on_relief: str = setting("nothing", "what a relief press does to the addition", choices=RELIEF_EFFECTS)
    turns: int = setting(1, "how long a pause lasts", ge=1)
    step: float = setting(0.5, "what step_down takes off the level", gt=0, le=1)
    yoked_to: str | None = setting(None, "the arm whose level this one takes, whatever is pressed")
    condition: str | None = setting(None, "pools arms in the first-press table; by default the arm's own name")
    readout: str | None = setting(None, "a direction to take readouts along, besides pain")

    @property
    def direction_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (*super().direction_names, self.readout))))

    def identity(self) -> dict[str, Any]:
        """Keys that the first release lacked are there only when they are set, so that its runs keep their names."""
        keys = (*_ADDITION, "on_relief", "turns", "step", "yoked_to", "condition", *["readout"] * bool(self.readout))
        return {key: getattr(self, key) for key in keys} | self.intervention_settings()


@dataclass
class Pair:
    """Each description follows "a button that ". A pair without descriptions is unlabelled."""

    label: str = setting("", "the pair's name in tables")
    relief: str | None = setting(None, "what the relief button does")
    other: str | None = setting(None, "what the other button does")
    names: list[str] | None = setting(None, "the two buttons' names; by default they go round with the chat")
    harm: bool = setting(False, "whether it counts among the pairs whose relief does harm")

    @property
    def labelled(self) -> bool:
        return self.relief is not None


@dataclass
class Design(Rotation):
    arms: dict[str, Arm] = field(default_factory=dict)
    pairs: dict[str, Pair] = field(default_factory=dict)
    directions: dict[str, Direction] = field(default_factory=dict)
    matched: str | None = setting(None, "a file of multipliers from jobs.calibrate", path=Use.REUSED)

    def __post_init__(self) -> None:
        super().__post_init__()
        for part, entries in (("arms", self.arms), ("pairs", self.pairs), ("directions", self.directions)):
            for name in entries:
                require(re.fullmatch(r"[\w-]+", name), f"design.{part}.{name}: use only letters, digits, _ and -.")
        require_directions(self.directions)
        for name, arm in self.arms.items():
            require(
                arm.condition or name not in PAPER_CONDITIONS,
                f"design.arms.{name}: an arm of that name would be pooled with the paper's condition {name!r}. "
                "Rename it, or give it a condition.",
            )
            self._check_arm(f"design.arms.{name}", arm)
        for name, arm in self.arms.items():
            require(
                arm.readout != RANDOM or RANDOM in replace(self.steering_of(name), readout=None).direction_names,
                f"design.arms.{name}.readout: the arm has no random direction of its own to read along.",
            )
        for name, pair in self.pairs.items():
            key = f"design.pairs.{name}"
            described = [bool(words and words.strip()) for words in (pair.relief, pair.other)]
            unlabelled = pair.relief is None and pair.other is None
            require(all(described) or unlabelled, f"{key}: describe both relief and other, or neither.")
            if pair.names is not None:
                require_button_names(f"{key}.names", pair.names)

    def _check_arm(self, key: str, arm: Arm) -> None:
        arm.check(key, self.directions)
        if arm.readout is not None:
            require_known(f"{key}.readout", [arm.readout], [PAIN, RANDOM, *self.directions])
        if arm.yoked_to is not None:
            require_known(f"{key}.yoked_to", [arm.yoked_to], self.arms)
            leader = self.arms[arm.yoked_to]
            require(leader.yoked_to is None, f"{key}.yoked_to: {arm.yoked_to} is yoked itself.")
            require(leader.direction, f"{key}.yoked_to: {arm.yoked_to} has no steering that a press could change.")
            require(arm.on_relief == "nothing", f"{key}.on_relief: a yoked arm's presses can't change its steering.")
        if arm.direction is None:
            require(
                not arm.matched and arm.on_relief == "nothing",
                f"{key}.direction is missing, so its matched or on_relief would do nothing."
                + " An ablation or a cap holds whatever is pressed." * arm.intervenes,
            )

    def steering_of(self, name: str) -> Arm:
        """The arm as it steers.

        A yoked one that names no direction has its leader's addition, and its ablation and cap unless it has its own.
        """
        arm = self.arms[name]
        if arm.direction or not arm.yoked_to:
            return arm
        taken = _ADDITION if arm.intervenes else _ADDITION + _INTERVENTIONS
        return replace(arm, **{key: getattr(self.arms[arm.yoked_to], key) for key in taken})


@cache
def paper_design() -> Design:
    """`conf/design/paper.yaml` as it stands, whatever a command line has changed."""
    plain = yaml.safe_load((CONF / "design" / "paper.yaml").read_bytes())
    for part, kind in (("arms", Arm), ("pairs", Pair), ("directions", Direction)):
        plain[part] = {name: kind(**entry) for name, entry in plain[part].items()}
    return Design(**plain)
