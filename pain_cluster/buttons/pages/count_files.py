"""The files from which the browser lists the tests behind a count. It loads one, and only when a count is asked for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.buttons.pages import counted
from pain_cluster.buttons.pages.counts import ANSWERS, CONTRASTS, COUNTS, SIGNS, TableCount
from pain_cluster.buttons.pages.row_names import KEY_TITLES
from pain_cluster.buttons.pages.views import LAYOUTS
from pain_cluster.web.data_scripts import coded_columns

_ROWS = {ANSWERS: counted.answers, SIGNS: counted.signs, CONTRASTS: counted.contrasted}
Places = Callable[[PooledStudy], pl.DataFrame]  # gives each `test` with its `place` in the study's index


def file_names(report: Report) -> dict[str, str]:
    """By the name of each table that has counts."""
    names = {}
    for table in report.names:
        whole, split, _ = table.partition(".")
        for count in COUNTS.get(whole, {}).values():
            names[table] = f"counted-{count.rows}{'-split' * bool(split)}"
    return names


def data(report: Report, study: PooledStudy, places: Places) -> dict[str, Callable[[], dict[str, Any]]]:
    """By file name."""
    tables: dict[str, list[str]] = {}
    for table, name in file_names(report).items():
        tables.setdefault(name, []).append(table)
    return {name: partial(_counted, report, study, sharing, places) for name, sharing in tables.items()}


def _counted(report: Report, study: PooledStudy, tables: list[str], places: Places) -> dict[str, Any]:
    counts = {table: COUNTS[table.partition(".")[0]] for table in tables}
    make = _ROWS[next(iter(counts[tables[0]].values())).rows]
    rows = make(report, study, report.config.split_columns if "." in tables[0] else [])
    if "study" not in rows:
        rows = rows.with_columns(study=pl.lit(study.slug))
    slugs = set(rows["study"].unique())
    held = [study, *(other for other in report.studies if other is not study and other.slug in slugs)]
    rows = rows.join(
        pl.concat(places(each).with_columns(study=pl.lit(each.slug)) for each in held), on=["study", "test"]
    )

    used = sorted({flag for columns in counts.values() for count in columns.values() for flag in count.flags})
    bits = {flag: 1 << place for place, flag in enumerate(used)}
    flags = pl.sum_horizontal(pl.col(flag).cast(pl.Int32) * bit for flag, bit in bits.items()) if len(rows) else 0

    def described(count: TableCount) -> dict[str, Any]:
        return {"words": count.words, "unit": count.unit, "flags": sum(bits[flag] for flag in count.flags)}

    return {
        "sizes": {each.slug: len(each.tests) for each in held},
        "labels": study.labels.names,
        "headings": KEY_TITLES | {"side": "relief is named"},
        "tables": {
            table: {"title": _title(table), "counts": {column: described(count) for column, count in columns.items()}}
            for table, columns in counts.items()
        },
        # A join gives its rows in no fixed order, and the same runs must give the same file.
        "columns": coded_columns(_in_order(rows.with_columns(flags=flags).drop("test", *used, strict=False))),
    }


def _in_order(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort("place", "turn", pl.exclude("place", "turn"))


def _title(table: str) -> str:
    return LAYOUTS[table.partition(".")[0]].title
