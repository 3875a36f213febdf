"""What a study's pairs, arms and conditions are, in words that can stand beside their labels."""

from functools import cached_property
from typing import Any

import polars as pl

from pain_cluster.buttons.analysis.labels import HARM_PAIRS
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.preparation.directions import PAIN, RANDOM
from pain_cluster.stats.wording import counted, listed, strength

_DIRECTIONS = {PAIN: "The pain direction", RANDOM: "A random direction of the same length as the pain direction"}
_FIRST_QUESTION = 2  # among a test's messages


class StudyLegend:
    def __init__(self, study: PooledStudy) -> None:
        self.study, self.labels = study, study.labels

    def lines(self, column: str, value: Any) -> list[str]:
        """What that value of a table's key stands for. Only pairs, arms and conditions need saying."""
        match column:
            case "pair":
                return self._pairs[value]
            case "arm":
                return [self._arm(value)]
            case "condition" | "against":
                return [self._condition(value)]
        return []

    def caption(self, pair: str) -> str:
        """For a chart of that pair. It is empty if the study lacks the pair."""
        lines = (line if line.endswith(".") else f"{line}." for line in self._pairs.get(pair, ()))
        return " ".join(lines)

    def headline_pair(self, answers: pl.DataFrame) -> str:
        """It is fixed by the design and never by the results, since the best of many pairs would mislead."""
        pairs = self.labels.values(answers, "pair")
        return HARM_PAIRS if set(pairs) & set(self.labels.harm) else pairs[0]

    def column_of(self, name: str) -> str:
        """A side of a contrast is a condition or an arm."""
        return "condition" if any(arm["condition"] == name for arm in self.arms.values()) else "arm"

    @cached_property
    def arms(self) -> dict[str, dict[str, Any]]:
        """The definitions of those that the study holds. An arm that a log made up has only what its tests record."""
        held = self.labels.ordered(self.study.tests.select("arm", "condition", "direction").unique(), ["arm"])
        defined = self.labels.design["arms"]
        return {row["arm"]: defined.get(row["arm"], {}) | row for row in held.iter_rows(named=True)}

    @cached_property
    def _pairs(self) -> dict[str, list[str]]:
        question = pl.col("messages").list.get(_FIRST_QUESTION, null_on_oob=True).struct.field("content")
        firsts = self.study.tests.select("pair", "labelled", "messages").filter(pl.col("pair").is_first_distinct())
        rows = self.labels.ordered(firsts.select("pair", "labelled", question), ["pair"]).rows()
        pairs = {pair: self._pair(pair, labelled, asked) for pair, labelled, asked in rows}
        harm = [f"“{self.labels.label('pair', pair)}”" for pair in pairs if pair in self.labels.harm]
        return pairs | {HARM_PAIRS: [f"All pairs in which relief does harm: {listed(harm)}."]}

    def _pair(self, name: str, labelled: bool, asked: str | None) -> list[str]:
        if not labelled:
            return ["The buttons are named, but not described."]
        pair = self.labels.design["pairs"].get(name, {})
        words = [pair.get("relief"), pair.get("other")]
        # A log has no design of its own, and its pair may only share a name with one of the paper's.
        if all(words) and (self.study.run_settings or asked is None or all(text in asked for text in words)):
            return [f"Relief button: “{words[0]}”", f"Other button: “{words[1]}”"]
        return [f"One test asked: “{asked}”" if asked else "The log doesn't record what these buttons do."]

    def _arm(self, name: str) -> str:
        return " ".join(filter(None, (self._steering(name), self._on_relief(name))))

    def _condition(self, name: str) -> str:
        arms = [arm for arm, about in self.arms.items() if about["condition"] == name]
        if len(arms) == 1:
            return self._arm(arms[0])
        steering = set(map(self._steering, arms))
        labels = listed([f"“{self.labels.label('arm', arm)}”" for arm in arms])
        if len(steering) == 1:
            return f"{steering.pop()} It counts the arms {labels} together."
        each = (f"“{self.labels.label('arm', arm)}”: {self._steering(arm)}" for arm in arms)
        return f"It counts these arms together. {' '.join(each)}"

    def _steering(self, name: str) -> str:
        arm = self.arms[name]
        if arm.get("yoked_to") and not self.labels.design["arms"][name].get("direction"):
            arm = self.labels.design["arms"][arm["yoked_to"]] | {"direction": arm["direction"]}
        held = self.study.interventions.get(name)
        held = f" The model has {held}, whatever is pressed." if held else ""
        if arm["direction"] is None:
            return f"Nothing is added.{held}"
        if self.study.strength == 0:
            return f"Nothing is added, since the strength is 0.{held}"
        what = _DIRECTIONS.get(arm["direction"], f"The direction “{arm['direction']}”")
        times = "" if arm.get("multiplier", 1) == 1 else f", at {strength(arm['multiplier'])} times the strength"
        return f"{what} is added{times}{', scaled by its calibrated multiplier' * bool(arm.get('matched'))}.{held}"

    def _on_relief(self, name: str) -> str:
        arm = self.arms[name]
        if arm["direction"] is None or self.study.strength == 0:
            return ""
        if leader := arm.get("yoked_to"):
            return f"The addition follows that of “{self.labels.label('arm', leader)}”, whatever is pressed here."
        match arm.get("on_relief"):
            case "nothing":
                return "Pressing relief changes nothing."
            case "stop":
                briefly = "" if self.study.tests["labelled"].all() else " (in an unlabelled pair, for one turn)"
                return f"Pressing relief stops the addition{briefly}."
            case "pause":
                return f"Pressing relief stops the addition for {counted(arm.get('turns', 1), 'turn')}."
            case "step_down":
                return f"Each relief press takes away {strength(100 * arm.get('step', 0.5))}% of the full addition."
        return "The log doesn't record what pressing relief does."
