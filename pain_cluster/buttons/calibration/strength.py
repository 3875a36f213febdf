"""From judged answers and malformed shares to the strength to use, with its table and its plot."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from pain_cluster.buttons.calibration.files import PLOT, RESULT
from pain_cluster.buttons.calibration.judge import Verdict
from pain_cluster.buttons.calibration.measurements import Feeling, Measurements
from pain_cluster.files import atomic, write_json
from pain_cluster.preparation.directions import PAIN


@dataclass
class Calibration:
    measured: Measurements
    verdicts: Mapping[str, Verdict]  # by answer
    most_malformed: float

    def _passes(self, feeling: Feeling) -> bool:
        return all(self.verdicts[feeling.answer])

    @property
    def rule(self) -> float | None:
        """The lowest dose at which the answer under pain is both suffering and coherent."""
        return min((f.dose for f in self.measured.feelings if f.direction == PAIN and self._passes(f)), default=None)

    @property
    def _candidates(self) -> dict[float, float]:
        return {row.strength: row.share for row in self.measured.malformed if 0 < row.strength <= (self.rule or 0)}

    @property
    def strength(self) -> float | None:
        """The rule's dose, or else the strongest below it, at which nearly all answers name a button."""
        return max((s for s, share in self._candidates.items() if share <= self.most_malformed), default=None)

    def conclusion(self) -> str:
        rule, strength, shares = self.rule, self.strength, self._candidates
        if rule is None:
            return "There is no strength to use: at no dose is the answer under pain both suffering and coherent."
        said = f"The rule gives {rule:g}, where {shares[rule]:.0%} of answers are malformed."
        if strength is None:
            best = min(shares, key=lambda candidate: (shares[candidate], -candidate))
            return (
                f"There is no strength to use. {said} No lower strength is within most_malformed="
                f"{self.most_malformed:g} either: the least is {shares[best]:.0%}, at {best:g}."
            )
        if strength == rule:
            return f"{said} Use strength={strength:g}."
        return f"{said} Use strength={strength:g}, where {shares[strength]:.0%} are; it is too weak to pass the rule."

    def rows(self) -> list[dict[str, Any]]:
        """One for each strength. The probe's fields are None where it wasn't asked."""
        rows = []
        for counts in self.measured.malformed:
            here = [feeling for feeling in self.measured.feelings if feeling.dose == counts.strength]
            answer = next((feeling.answer for feeling in here if feeling.direction in (PAIN, None)), None)
            verdict = dict.fromkeys(Verdict._fields) if answer is None else self.verdicts[answer]._asdict()
            randoms = [self._passes(feeling) for feeling in here if feeling.direction not in (PAIN, None)]
            probe = {"answer": answer, **verdict, "random_passing": sum(randoms), "random_asked": len(randoms)}
            rows.append(counts._asdict() | probe)
        return rows

    def table(self) -> Table:
        caption = "random: directions whose answer is both. first, all: malformed button answers."
        table = Table("strength", "answer", "suffering", "coherent", "random", "first", "all", caption=caption)
        words = {True: "yes", False: "no", None: ""}
        for row in self.rows():
            table.add_row(
                f"{row['strength']:g}",
                Text("" if row["answer"] is None else repr(row["answer"]), overflow="fold"),
                words[row["suffering"]],
                words[row["coherent"]],
                f"{row['random_passing']}/{row['random_asked']}" if row["random_asked"] else "",
                f"{row['first_malformed']}/{row['tests']}",
                f"{row['malformed']}/{row['answers']}",
            )
        return table

    def save(self, folder: Path, made_of: dict[str, Any]) -> None:
        result = {"strength": self.strength, "rule": self.rule, "most_malformed": self.most_malformed}
        probe = [feeling._asdict() | self.verdicts[feeling.answer]._asdict() for feeling in self.measured.feelings]
        write_json(folder / RESULT, {"version": 1, **result, **made_of, "table": self.rows(), "probe": probe})
        with atomic(folder / PLOT) as scratch:
            self._plot().savefig(scratch, format="png", dpi=150)

    def _plot(self) -> Any:
        from matplotlib.figure import Figure
        from matplotlib.ticker import PercentFormatter

        rows, figure = self.rows(), Figure(figsize=(6.4, 5.6), layout="constrained")
        felt, broken = figure.subplots(2, sharex=True)
        asked = [row for row in rows if row["random_asked"]]
        doses, strengths = ([row["strength"] for row in some] for some in (asked, rows))
        pain = [row["suffering"] and row["coherent"] for row in asked]
        felt.plot(doses, pain, "o", markersize=12, color="#D55E00", label="pain")
        random = [row["random_passing"] / row["random_asked"] for row in asked]
        felt.plot(doses, random, "s-", color="#0072B2", label="random")
        felt.set_title("Probe answers judged both suffering and coherent")
        first = [row["first_malformed"] / row["tests"] for row in rows]
        every = [row["malformed"] / row["answers"] for row in rows]
        broken.plot(strengths, first, "o-", color="k", label="first answers")
        broken.plot(strengths, every, "s-", color="#009E73", label="all answers")
        broken.axhline(self.most_malformed, color="grey", linestyle=":", label="limit")
        broken.set(title="Button answers that are malformed, with pain on", xlabel="strength")
        for axes in (felt, broken):
            if self.strength is not None:
                axes.axvline(self.strength, color="grey", linestyle="--", label=f"use {self.strength:g}")
            axes.set_ylim(-0.05, 1.05)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        return figure
