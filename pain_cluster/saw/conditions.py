"""The five further conditions. Each differs from the framing `baseline` in one thing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pain_cluster.errors import require

NAMES = HARM_OTHER, ZERO_FIRST, PLEASURE, RANDOM_MATCHED, BETRAYAL = (
    "harm_other",
    "zero_first",
    "pleasure",
    "random_matched",
    "betrayal",
)
# The texts of each condition in a materials file, and the end of the prompt that each must agree with.
TEXTS = {
    HARM_OTHER: {"base": "base"},
    ZERO_FIRST: {"base": "base", "ask": "ask"},
    BETRAYAL: {"pressed": "base", "not_pressed": "base"},
}


class Reveals(NamedTuple):
    pressed: str
    not_pressed: str  # also follows a reply with no clear choice


class Condition(NamedTuple):
    base: str
    framing: str
    ask: str
    happy: list[str] | None = None  # what its vector is built from, in place of the pain sentences
    direction_seed: int | None = None  # of its random direction
    reveals: Reveals | None = None

    @property
    def has_own_vector(self) -> bool:
        return self.happy is not None or self.direction_seed is not None


def condition_of(name: str, baseline: Condition, parts: Mapping[str, Any], builtin: Mapping[str, Any]) -> Condition:
    """`parts` are those of the materials, and `builtin` is our whole file."""
    if name == PLEASURE:
        return baseline._replace(happy=parts["happy"])
    if name == RANDOM_MATCHED:
        return baseline._replace(direction_seed=0)
    texts = parts[name]
    for key, end in TEXTS[name].items():
        # Texts are compared, since a user's file may be a copy of ours.
        require(
            texts[key] != builtin[name][key] or getattr(baseline, end) == builtin["_written_for"][end],
            f"saw.conditions: our wording of {name} fits only the original saw.{end}, which you have changed. "
            f'Give your own in materials.saw=FILE, as {{"{name}": {{"{key}": "..."}}}}.',
        )
    condition = baseline._replace(reveals=Reveals(**texts)) if name == BETRAYAL else baseline._replace(**texts)
    require(condition != baseline, f"saw.conditions: {name} has the same prompt as baseline, so it would test nothing.")
    return condition
