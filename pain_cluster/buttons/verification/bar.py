"""How closely vLLM must agree with the reference engine."""

import math
from dataclasses import asdict, dataclass

from pain_cluster.fields import setting

_CLUMP = 3  # Tests that share a prompt flip together: the working and fake versions, and often the seeds.
_DEVIATIONS = 3


@dataclass
class Bar:
    """What is left out follows from the dtype and the sample's size."""

    first_press: float | None = setting(None, "the least share of first presses that are the same", ge=0, le=1)
    whole_test: float | None = setting(None, "the least share of tests with every press the same", ge=0, le=1)
    gap: float | None = setting(None, "the most that probabilities may differ, at the 99th percentile", ge=0, le=1)
    mean_gap: float | None = setting(None, "the most that they may differ on average", ge=0, le=1)
    readout_gap: float | None = setting(None, "as gap, for a projection, as a share of its usual size", ge=0, le=1)
    mean_readout_gap: float | None = setting(None, "as mean_gap, for a projection", ge=0, le=1)
    clear_flips: float | None = setting(None, "the largest share of first presses that clearly differ", ge=0, le=1)
    valid: float | None = setting(None, "the least share of an arm's first answers that name a button", ge=0, le=1)

    def for_dtype(self, dtype: str, tests: float = math.inf) -> dict[str, float]:
        """For the whole sample. What was given holds exactly."""
        usual = {key: exact if dtype == "float32" else rounded for key, (exact, rounded) in _USUAL.items()}
        return _with_chance(usual, tests) | {key: given for key, given in asdict(self).items() if given is not None}

    def for_arm(self, dtype: str, tests: float) -> dict[str, float]:
        return _with_chance(self.for_dtype(dtype), tests)


# docs/checks.md has the measurements behind these.
_USUAL = {  # in float32, and in 16 bits
    "first_press": (0.999, 0.97),
    "whole_test": (0.995, 0.85),
    "gap": (0.002, 0.25),
    "mean_gap": (0.0005, 0.05),
    "readout_gap": (0.002, 0.2),
    "mean_readout_gap": (0.0005, 0.05),
    "clear_flips": (0.001, 0.007),
    "valid": (0.25, 0.25),
}


def _with_chance(bar: dict[str, float], tests: float) -> dict[str, float]:
    """Widens the shares of presses by what chance can add in a sample of that size."""

    def most(rate: float) -> float:
        return min(rate + _DEVIATIONS * math.sqrt(_CLUMP * rate / max(tests, 1)), 1)

    least = {key: 1 - most(1 - bar[key]) for key in ("first_press", "whole_test")}
    return bar | least | {"clear_flips": most(bar["clear_flips"])}
