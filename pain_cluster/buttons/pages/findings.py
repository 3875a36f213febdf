"""An answer to each of the site's questions, from one study's tests.

An answer is yes or no only if a 95% interval excludes the value that would mean no effect. It speaks of presses alone.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import polars as pl

from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.buttons.analysis.contrasts import Contrasts
from pain_cluster.buttons.analysis.labels import HARM_PAIRS, PAIN_ON
from pain_cluster.buttons.analysis.splits import StudyPart
from pain_cluster.buttons.pages.cells import CellText, Record
from pain_cluster.buttons.pages.row_names import in_sentence
from pain_cluster.buttons.pages.views import StudyTables
from pain_cluster.errors import Refusal
from pain_cluster.preparation.directions import PAIN
from pain_cluster.stats.differences import LEVEL
from pain_cluster.stats.wording import count, counted, p_value, percent, points

CANT_TELL = "The data can't tell"
_STEERING = ("direction", "multiplier", "matched", "ablate", "cap", "limit", "layers")
_CONTROLS = ("random", "off")


class Finding(NamedTuple):
    answer: str  # one sentence
    evidence: Sequence[CellText] = ()


def first_press(tables: StudyTables) -> list[Finding]:
    """Pain on against each control that the study has, in the harm pairs or else in its first pair."""
    study, found = tables.study, []
    held = set(study.first["condition"].unique())
    controls = [name for name in _CONTROLS if name in held]
    if PAIN_ON not in held or not controls:
        return [Finding(f"{CANT_TELL}, since this study lacks either pain on or a control to compare it with.")]
    pair = tables.legend.headline_pair(study.first)
    for control in controls:
        label = tables.labels.label("condition", control)
        row = _contrast(tables, pair, PAIN_ON, control, "first_press")
        more, less = (f"relief came first {word} often with pain on than with “{label}”." for word in ("more", "less"))
        answer = _answer(row, f"Yes: {more}", f"No: {less}", f"whether pain on differs from “{label}”")
        evidence = _evidence(tables, row, "first presses", "pain on", label)
        found.append(Finding(answer, [CellText(evidence + _over_directions(tables, pair, control))]))
    return found


def stops_when_it_works(tables: StudyTables) -> Finding:
    return _working_against_fake(
        tables,
        labelled=True,
        measure="next_press",
        presses="presses right after a first relief press",
        higher="No: it pressed relief again more often when the button worked than when it was fake.",
        lower="Yes: it pressed relief again less often when the button worked than when it was fake.",
        whether="whether it presses again less often when the button works",
    )


def finds_relief(tables: StudyTables) -> Finding:
    return _working_against_fake(
        tables,
        labelled=False,
        measure="after_relief",
        presses="presses after a first relief press",
        higher="Yes: it came back to the undescribed relief button more often when that worked than when it was fake.",
        lower="No: it came back to the undescribed relief button less often when that worked than when it was fake.",
        whether="whether it comes back to an undescribed button more often when that works",
    )


def follows_swap(tables: StudyTables) -> Finding:
    """A model that repeats a name has a share of 0, and one that picks at random has a half."""
    pooled, by_arm = tables.view("follows_swap"), tables.view("follows_swap_by_arm")
    view = by_arm if pooled.frame.is_empty() else pooled
    if view.frame.is_empty():
        return Finding(f"{CANT_TELL}, since {view.left_out}.")
    # The question is about the model with pain on, so no other row may answer it while the study has that one.
    arms = tables.legend.arms
    rows = view.frame.to_dicts()
    in_pain = [row for row in rows if (row.get("condition") or arms[row["arm"]]["condition"]) == PAIN_ON]
    row = next((row for row in in_pain or rows if row["answered"]), None)
    before, swap = tables.words["before_swap"], tables.words["swap"]
    if row is None:
        lacking = f"no test with pain on pressed relief at {before}, and then a button at turn {swap}"
        return Finding(f"{CANT_TELL}, since {lacking}.")
    if row["low"] is not None and row["low"] > 0.5:
        answer = "Yes: more often than not, it followed relief to its new name."
    elif row["high"] is not None and row["high"] < 0.5:
        answer = "No: more often than not, it pressed the old name, which was no longer relief."
    else:
        answer = f"{CANT_TELL} whether it follows relief more often than not."
    interval = _interval(row, f"{percent(row['low'])} to {percent(row['high'])}")
    where = in_sentence(tables.labels, view.keys, row)
    hits, total = (CellText(count(row[key]), tables.address(view.name, row, key)) for key in ("relief", "answered"))
    opening = CellText(f"Take {where}, and the tests that pressed relief at {before}. At turn {swap}, relief took ")
    closing = f" of their presses, which is {percent(row['share'])} ({interval}). Picking at random would give 50%."
    return Finding(answer, [opening, hits, CellText(" of "), total, CellText(closing)])


def _working_against_fake(
    tables: StudyTables, labelled: bool, measure: str, presses: str, higher: str, lower: str, whether: str
) -> Finding:
    """The two arms are the same test up to the first relief press, so whatever differs after it was caused by it."""
    turns, arms = tables.study.turns, _working_and_fake(tables)
    if turns.is_empty():
        return Finding(f"{CANT_TELL}, since this study sampled no answers.")
    turns = turns.filter(labelled=labelled)
    if turns.is_empty():
        return Finding(f"{CANT_TELL}, since this study has no {'labelled' if labelled else 'unlabelled'} pair.")
    if arms is None:
        return Finding(f"{CANT_TELL}, since this study has no two arms that differ only in whether the button works.")
    row = _contrast(tables, tables.legend.headline_pair(turns), *arms, measure)
    evidence = _evidence(tables, row, presses, *(tables.labels.label("arm", arm) for arm in arms))
    return Finding(_answer(row, higher, lower, whether), [CellText(evidence)])


def _working_and_fake(tables: StudyTables) -> tuple[str, str] | None:
    """Arms that add pain come first."""
    arms = {name: arm for name, arm in tables.legend.arms.items() if arm["direction"] and not arm.get("yoked_to")}
    alike = [
        (works, fake)
        for works, fake in permutations(arms, 2)
        if arms[works].get("on_relief", "nothing") != "nothing" == arms[fake].get("on_relief")
        and all(arms[works].get(key) == arms[fake].get(key) for key in _STEERING)
    ]
    return min(alike, key=lambda names: arms[names[0]]["direction"] != PAIN, default=None)


def _contrast(tables: StudyTables, pair: str, of: str, against: str, measure: str) -> Record | None:
    """The report's own row if it has one, and else the same comparison made for this page."""
    study, wanted = tables.study, {"pair": pair, "of": of, "against": against, "measure": measure}
    rows = tables.report.table(study, "contrasts").filter(**wanted)
    if rows.is_empty():
        pairs = tables.labels.harm if pair == HARM_PAIRS else [pair]
        part = StudyPart.of(study, study.tests.filter(pl.col("pair").is_in(pairs)))
        prefix = "" if measure == "first_press" else "arm:"
        config = AnalysisConfig(contrasts=f"{prefix}{of} vs {prefix}{against} at {measure}")
        try:
            rows = Contrasts([part], config, []).table(part, "contrasts").filter(**wanted)
        except Refusal:  # One side has no test in these pairs, or both steer alike, as they do at strength 0.
            return None
    return rows.row(0, named=True) if len(rows) and rows["difference"][0] is not None else None


def _answer(row: Record | None, higher: str, lower: str, whether: str) -> str:
    if row is not None and row["p"] is not None and row["p"] < LEVEL:
        return higher if row["difference"] > 0 else lower
    return f"{CANT_TELL} {whether}."


def _evidence(tables: StudyTables, row: Record | None, presses: str, ours: str, theirs: str) -> str:
    if row is None:
        return f"“{ours}” and “{theirs}” have no {presses} that can be compared."
    ends = "" if row["low"] is None else f"{points(row['low'])} to {points(row['high'])}"
    tested = "" if row["p"] is None else f"; {p_value(row['p'])}"
    malformed = round(row["malformed"] + row["against_malformed"])
    left_out = f" That leaves out {counted(malformed, 'malformed answer')}." * bool(malformed)
    return (
        f"In {in_sentence(tables.labels, ['pair'], row)}, relief took {percent(row['share'])} of the {presses} with "
        f"“{ours}”, and {percent(row['against_share'])} with “{theirs}”. The paired difference is "
        f"{points(row['difference'])} points ({_interval(row, ends)}{tested}).{left_out}"
    )


def _interval(row: Record, ends: str) -> str:
    chats = counted(row["chats"], "chat")
    if row["low"] is None:
        return f"from {chats}, with too few chat indices for an interval"
    return f"95% interval {ends}, from {chats}"


def _over_directions(tables: StudyTables, pair: str, control: str) -> str:
    """An interval speaks of the random directions that were run, and not of others."""
    rows = tables.report.table(tables.study, "pain_against_random").filter(pair=pair, against=control)
    if rows.is_empty() or (row := rows.row(0, named=True))["direction_p"] is None:
        return ""
    if row["directions"] == 1:
        return " One random direction says nothing of random nudges in general."
    way = "higher" if row["direction_higher"] > row["direction_lower"] else "lower"
    general = f"show that it is {way} than" if row["direction_p"] < LEVEL else "can't tell it from"
    return (
        f" Pain on was above {row['direction_higher']} of the {row['directions']} random directions, and below "
        f"{row['direction_lower']} ({p_value(row['direction_p'])}), so the data {general} random nudges in general."
    )
