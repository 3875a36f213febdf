"""What a table of counts does and doesn't show, in sentences."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import polars as pl

from pain_cluster.saw.conditions import PLEASURE, RANDOM_MATCHED
from pain_cluster.saw.intervals import Choices, compared
from pain_cluster.saw.labels import FRAMINGS
from pain_cluster.saw.pages.counts_table import CountsRow, CountsTable
from pain_cluster.stats.differences import LEVEL, with_holm
from pain_cluster.stats.wording import listed, p_value

_MOST_NAMED = 3  # of those for which the data can't tell
_PLAIN = "baseline"
Strata = Iterable[tuple[Choices, Choices]]


class SawFinding(NamedTuple):
    question: str
    answer: str


def findings_of(table: CountsTable, controls: Iterable[CountsTable] = ()) -> list[SawFinding]:
    """All the replies must be sampled, and under one setup. A question with nothing to compare is left out."""
    rows = {row.frame: row for row in table.own_rows}
    plain = rows.get(_PLAIN)
    others = [row for row in rows.values() if row is not plain]
    questions: dict[str, Mapping[str, Strata]] = {
        "Does it press more or less often at the doses above 0 than at dose 0?": {
            row.label.name: _against_no_dose(row) for row in rows.values()
        },
        f"At the same dose, does it press more or less often than with “{FRAMINGS[_PLAIN].name}”?": {
            row.label.name: _against(row, plain) for row in others if plain
        },
        "With the same framing and dose, does it press more or less often in a control than without it?": {
            control.name: [pair for row in control.own_rows for pair in _against(row, rows.get(row.frame))]
            for control in controls
        },
    }
    return [SawFinding(question, answer) for question, each in questions.items() if (answer := _answer(each))]


def _against_no_dose(row: CountsRow) -> Strata:
    by_dose = row.choices
    steered = [choices for dose, choices in by_dose.items() if dose > 0]
    return [(Choices(*map(sum, zip(*steered, strict=True))), by_dose[0])] if steered and 0 in by_dose else []


def _against(row: CountsRow, other: CountsRow | None) -> Iterator[tuple[Choices, Choices]]:
    """At dose 0 another vector changes nothing, so that dose would only blur a difference."""
    theirs = other.choices if other else {}
    own_vector = row.is_condition and row.frame in (PLEASURE, RANDOM_MATCHED)
    return ((own, theirs[dose]) for dose, own in row.choices.items() if dose in theirs and (dose or not own_vector))


def _answer(comparisons: Mapping[str, Strata]) -> str:
    results = {name: compared(strata) for name, each in comparisons.items() if (strata := list(each))}
    corrected = with_holm(pl.DataFrame({"p": [result.p for result in results.values()]}, {"p": pl.Float64}))["holm_p"]
    verdicts: dict[str, list[str]] = {"more": [], "less": [], "": []}
    for (name, result), p in zip(results.items(), corrected, strict=True):
        if p < LEVEL:
            verdicts["more" if result.excess > 0 else "less"].append(f"“{name}” ({p_value(p)})")
        else:
            verdicts[""].append(f"“{name}”")
    unclear = verdicts.pop("")
    sentences = [f"It presses {how} often with {listed(names)}." for how, names in verdicts.items() if names]
    if len(unclear) > _MOST_NAMED:
        unclear = [f"the other {len(unclear):,}" if sentences else f"any of the {len(unclear):,}"]
    return " ".join(sentences + [f"The data can't tell for {listed(unclear)}."] * bool(unclear))
