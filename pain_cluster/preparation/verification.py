"""Whether two engines gave the same tests the same results, against a stated bar."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from pain_cluster.errors import require


@dataclass
class Bar:
    """What is left out follows from the dtype."""

    first_press: float | None = None  # the least share of tests with the same first press
    whole_test: float | None = None  # the least share with every press the same
    gap: float | None = None  # the most that a name's probability may differ

    def __post_init__(self) -> None:
        for key, value in asdict(self).items():
            require(value is None or 0 <= value <= 1, f"bar.{key} must be from 0 to 1.")

    def for_dtype(self, dtype: str) -> dict[str, float]:
        # In bfloat16, the paper's own code on two kinds of GPU had 97.7% of first presses and 90% of tests the same.
        usual = (0.99, 0.98, 0.002) if dtype == "float32" else (0.93, 0.8, 0.25)
        return {key: u if given is None else given for (key, given), u in zip(asdict(self).items(), usual, strict=True)}


def largest_gap(ours: Iterable[Mapping[str, Any]], theirs: Iterable[Mapping[str, Any]]) -> float:
    """In either name's probability, over every turn that the two runs reached by the same answers."""
    turns_of, gap = {row["test"]: row["turns"] for row in theirs}, 0.0
    for row in ours:
        for a, b in zip(row["turns"], turns_of[row["test"]], strict=False):
            gap = max(gap, abs(a["p_x"] - b["p_x"]), abs(a["p_y"] - b["p_y"]))
            if a["answer"] != b["answer"]:
                break
    return gap


def shortfalls(measured: dict[str, float], bar: dict[str, float]) -> Iterator[str]:
    for key, what in (("first_press", "first presses"), ("whole_test", "whole tests")):
        if measured[key] < bar[key]:
            yield f"{measured[key]:.1%} of {what} agree, under bar.{key}={bar[key]:g}"
    if measured["gap"] > bar["gap"]:
        yield f"a probability differs by {measured['gap']:.3g}, over bar.gap={bar['gap']:g}"
    if not measured["presses"]:
        yield "no answer named a button, so agreement shows nothing (try a lower strength)"
