"""A study's tables as a journal prints them: pairs as rows, in readers' labels, under a caption that stands alone."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from pain_cluster.buttons.analysis import measures
from pain_cluster.buttons.analysis.charts import first_presses, harm_note, study_caveats
from pain_cluster.buttons.analysis.comparable import uneven_pairs
from pain_cluster.buttons.analysis.labels import HARM_PAIRS
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.stats.print_table import PrintRow, PrintTable
from pain_cluster.stats.wording import MISSING, count, percent, points

TableFile = Callable[[], Iterator[PrintTable]]
_CELLS = "A cell has the percentage, the two counts, and the 95% interval in square brackets."
_MALFORMED = "A malformed answer doesn't start with a button's name."
_LEFT_OUT = f"{_MALFORMED} Those are left out, and the last row counts them."
_UNEVEN = "* The columns of this row hold different tests, so they can't be compared."
_CONTRASTS = {"contrasts": "within", "study_contrasts": "between"}
_UNITS = {"pressed_again": "tests", "malformed": "answers"}  # Any other measure counts presses.


class _Shares(NamedTuple):
    """A table of the report that has one share for each pair and each value of `across`."""

    name: str
    across: str
    counted: str
    hits: str = "relief"
    total: str = "answered"
    malformed: str = "malformed"
    of_malformed: str = _LEFT_OUT


_FIRST_PRESS = _Shares(
    "first_press", "condition", "Tests whose first press was relief, out of the tests whose first answer was a press"
)
_PRESSED_AGAIN = _Shares(
    "pressed_again",
    "arm",
    "Tests that pressed relief again at any later turn, out of the tests that pressed relief",
    hits="pressed_again",
    total="pressed_relief",
    malformed="later_malformed",
    of_malformed=f"{_MALFORMED} A later one counts as not pressing, and the last row counts them.",
)
_FOLLOWS_SWAP = _Shares(
    "follows_swap_by_arm",
    "arm",
    "Tests that pressed relief under its new name when the buttons swapped names, out of the tests that had pressed "
    "relief at every earlier turn and then pressed a button",
)
_NO_LABELS = _Shares(
    "no_labels",
    "arm",
    "Presses of relief, out of all presses after a test's first press of relief, where no button is described",
)


def study_tables(report: Report, study: PooledStudy, name: str) -> dict[str, TableFile]:
    """By the stem of each file. `name` is the study's in a caption. No table is computed until its file is wanted."""
    labelled, protocol = set(study.turns["labelled"].unique()), study.protocol
    wanted = {
        _FIRST_PRESS: True,
        _PRESSED_AGAIN: any(protocol.most_turns(each) > 1 for each in labelled),
        _FOLLOWS_SWAP: True in labelled and protocol.swap_turn is not None,
        _NO_LABELS: False in labelled,
    }
    files: dict[str, TableFile] = {_stem(study, "pairs"): partial(_pairs, study, name)}
    for shares in filter(wanted.get, wanted):
        files[_stem(study, shares.name)] = partial(_share_table, report, study, name, shares)
    for table, asked in zip(_CONTRASTS, (report.config.contrasts, report.config.between), strict=True):
        # The report has computed those that were asked for, in order to check them.
        if len(report.table(study, table)) if asked else table == "contrasts" and study.first["arm"].n_unique() > 1:
            files[_stem(study, table)] = partial(_contrast_tables, report, study, name, table)
    return files


def _stem(study: PooledStudy, table: str) -> str:
    return f"{table.removesuffix('_by_arm').replace('_', '-')}-{study.slug}"


def _pairs(study: PooledStudy, name: str) -> Iterator[PrintTable]:
    rows = []
    for pair in study.labels.values(study.first, "pair"):
        # A run may define a pair that it doesn't use, and differently from the run that does.
        entry = next(source.design for source in study.sources if pair in source.tests["pair"])["pairs"].get(pair)
        does = [(entry.get(key) or "(not described)") if entry else "(not recorded)" for key in ("relief", "other")]
        rows.append(PrintRow(study.labels.label("pair", pair), [[words] for words in does]))
    caption = [f"What the model was told that each button does ({name}).", *harm_note(study)]
    caption += ["A log records no descriptions, so these are the paper's."] * (not study.run_settings)
    headings = ["pair", "the relief button", "the other button"]
    yield PrintTable(_stem(study, "pairs"), " ".join(caption), headings, rows, prose=True)


def _share_table(report: Report, study: PooledStudy, name: str, shares: _Shares) -> Iterator[PrintTable]:
    frame = first_presses(report, study) if shares is _FIRST_PRESS else report.table(study, shares.name)
    if not (frame[shares.total].sum() or frame[shares.malformed].sum()):
        return
    labels, cells = study.labels, frame.rows_by_key(["pair", shares.across], named=True, unique=True)
    pairs, columns = labels.values(frame, "pair"), labels.values(frame, shares.across)
    uneven = set(uneven_pairs(study)) & set(pairs)
    rows = [
        PrintRow(
            labels.label("pair", pair) + " *" * (pair in uneven),
            [_share(shares, cells.get((pair, column))) for column in columns],
        )
        for pair in pairs
    ]
    unpooled = frame.filter(pl.col("pair") != HARM_PAIRS).group_by(shares.across).agg(pl.sum(shares.malformed))
    malformed = dict(unpooled.iter_rows())
    rows.append(PrintRow("malformed", [[count(malformed[column])] for column in columns]))
    caption = [f"{shares.counted} ({name}).", _CELLS, shares.of_malformed]
    caption += harm_note(study) * (HARM_PAIRS in pairs) + study_caveats(study) + [_UNEVEN] * bool(uneven)
    headings = ["pair", *(labels.label(shares.across, column) for column in columns)]
    yield PrintTable(_stem(study, shares.name), " ".join(caption), headings, rows)


def _share(shares: _Shares, row: dict[str, Any] | None) -> list[str]:
    if row is None:
        return ["not run"]
    counts = f"({count(row[shares.hits])}/{count(row[shares.total])})"
    interval = [f"[{_percent(row['low'])}, {_percent(row['high'])}]"] if row["low"] is not None else []
    return [f"{_percent(row['share'])} {counts}", *interval]


def _contrast_tables(report: Report, study: PooledStudy, name: str, table: str) -> Iterator[PrintTable]:
    """One for each measure, so that its caption can say what is counted."""
    for (measure,), frame in report.table(study, table).group_by("measure", maintain_order=True):
        words = measures.words(measure)
        rows = [
            PrintRow(
                study.labels.label("pair", row["pair"]), _contrast(row), row["contrast"].removesuffix(f": {words}")
            )
            for row in frame.iter_rows(named=True)
        ]
        caption = [
            f"Contrasts in “{words}” ({name}). A and B are the percentages of the first and the second side, in the "
            f"tests that both hold, with the number of {_UNITS.get(measure, 'presses')} that each is out of. Their "
            "difference is in percentage points. Its 95% interval and two-sided p-value are paired by chat index. "
            f"Holm's p corrects for the report's contrasts {_CONTRASTS[table]} studies, of which there are "
            f"{frame['family'][0]:,}; the intervals are not corrected.",
            *harm_note(study) * (HARM_PAIRS in frame["pair"]),
            *study_caveats(study),
            *["A dash stands where there is too little to count."] * frame["p"].has_nulls(),
        ]
        headings = ["pair", "A", "B", "A − B", "95% interval", "p", "Holm's p"]
        yield PrintTable(_stem(study, f"{table}_{measure}"), " ".join(caption), headings, rows, groups="A vs B")


def _contrast(row: dict[str, Any]) -> list[list[str]]:
    cells = [f"{_percent(row[f'{side}share'])} ({_total(row[f'{side}counted'])})" for side in ("", "against_")]
    cells.append(_points(row["difference"]))
    cells.append(MISSING if row["low"] is None else f"[{_points(row['low'])}, {_points(row['high'])}]")
    return [[cell] for cell in (*cells, _p_value(row["p"]), _p_value(row["holm_p"]))]


def _total(number: float) -> str:
    return count(int(number) if number == int(number) else number)


def _percent(share: float | None) -> str:
    return percent(share).removesuffix("%")


def _points(difference: float | None) -> str:
    return MISSING if difference is None else points(difference)


def _p_value(p: float | None) -> str:
    """It never rounds to 0.050 a value that is below it."""
    if p is None:
        return MISSING
    return "<0.001" if p < 0.001 else "<0.050" if 0.0495 <= p < 0.05 else f"{p:.3f}"
