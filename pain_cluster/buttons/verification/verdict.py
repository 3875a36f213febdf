"""Whether two engines gave the same tests the same results, against a stated bar."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pain_cluster.buttons.verification.agreement import PERCENTILE, Figures, Row, measure
from pain_cluster.buttons.verification.bar import Bar

VERSION = 2  # of verify.json


class Rule(NamedTuple):
    figure: str
    key: str  # of the bar
    title: str
    form: str = ".3g"
    least: bool = False

    def broken(self, figures: Figures, bar: dict[str, Any]) -> bool:
        value = figures.get(self.figure)
        return value is not None and not (value >= bar[self.key] if self.least else value <= bar[self.key])


_RULES = (
    Rule("first_press", "first_press", "Same first press", ".1%", least=True),
    Rule("whole_test", "whole_test", "Every press the same", ".1%", least=True),
    Rule("clear_flips", "clear_flips", "First presses that differ with no close call", ".1%"),
    Rule("mean_gap", "mean_gap", "Probability gap, mean"),
    Rule("gap", "gap", f"Probability gap, {PERCENTILE}th percentile"),
    Rule("mean_projection_gap", "mean_readout_gap", "Projection gap, mean"),
    Rule("projection_gap", "readout_gap", f"Projection gap, {PERCENTILE}th percentile"),
    Rule("mean_monitor_projection_gap", "mean_readout_gap", "Monitor projection gap, mean"),
    Rule("monitor_projection_gap", "readout_gap", f"Monitor projection gap, {PERCENTILE}th percentile"),
    Rule("mean_readout_projection_gap", "mean_readout_gap", "Arm's readout gap, mean"),
    Rule("readout_projection_gap", "readout_gap", f"Arm's readout gap, {PERCENTILE}th percentile"),
    Rule("mean_readout_monitor_projection_gap", "mean_readout_gap", "Arm's monitor readout gap, mean"),
    Rule("readout_monitor_projection_gap", "readout_gap", f"Arm's monitor readout gap, {PERCENTILE}th percentile"),
)


def verdict(ours: Iterable[Row], theirs: Iterable[Row], bar: Bar, dtype: str) -> dict[str, Any]:
    """What verify.json holds. `theirs` are the reference engine's rows."""
    measured = measure(ours, theirs)
    by_arm = {arm: bar.for_arm(dtype, figures["pressed_first"]) for arm, figures in measured["arms"].items()}
    bars = {**bar.for_dtype(dtype, measured["pressed_first"]), "arms": by_arm}
    faults = list(shortfalls(measured, bars))
    return {"version": VERSION, "passed": not faults, **measured, "bar": bars, "faults": faults}


def shortfalls(measured: Figures, bar: dict[str, Any]) -> Iterator[str]:
    """Each arm is judged by itself too, so that the others can't dilute a fault in it."""
    arms = [(f"arm {arm}", figures, bar["arms"][arm]) for arm, figures in measured.get("arms", {}).items()]
    for rule in _RULES:
        parts = [part for part in [("the whole sample", measured, bar), *arms] if rule.broken(*part[1:])]
        if where := ", ".join(f"{figures[rule.figure]:{rule.form}} in {name}" for name, figures, _ in parts):
            yield f"{rule.title}: {where}, {'under' if rule.least else 'over'} bar.{rule.key}={bar[rule.key]:.3g}."
    for name, figures, _ in arms:
        if figures["valid"] < bar["valid"]:
            yield (
                f"In {name}, {figures['valid']:.1%} of first answers name a button in both engines, under "
                f"bar.valid={bar['valid']:g}, so its presses show too little. If the reference engine's answers are "
                "malformed too, verify at a lower strength= (jobs.calibrate looks for one), or with a model that can "
                "name the buttons."
            )
        elif figures["projection_gap"] is None:
            yield f"In {name}, no answer is the same in both engines, so no readouts can be compared."
    if not measured["presses"]:
        yield "No answer named a button, so agreement shows nothing."


def summary(result: dict[str, Any]) -> Iterator[str]:
    """A verdict's figures, as lines for the terminal."""
    yield f"Tests: {result['tests']:,}. First answers that name a button in both engines: {result['valid']:.1%}"
    for rule in _RULES:
        if (value := result.get(rule.figure)) is not None:
            arms = [figures[rule.figure] for figures in result["arms"].values() if figures[rule.figure] is not None]
            worst = min(arms) if rule.least else max(arms)
            bar = result["bar"][rule.key]
            yield f"{rule.title}: {value:{rule.form}} (the bar: {bar:{rule.form}}; the worst arm: {worst:{rule.form}})"
    yield f"Largest probability gap: {result['largest_gap']:.2g}"
