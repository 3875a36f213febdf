"""A table of one study as a CSV, with the columns that its page shows, and a second CSV that explains each."""

from collections.abc import Iterator

import polars as pl

from pain_cluster.buttons.pages.row_names import KEY_MEANINGS, KEY_TITLES
from pain_cluster.buttons.pages.views import StudyTables, View
from pain_cluster.stats.spreadsheets import as_csv

_CONTRAST_IDS = {
    "measure": "The id of the share that is compared.",
    "of": "The id of A, which is an arm or a condition.",
    "against": "The id of B.",
    "against_study": "The study of B. It is empty if that is this one.",
}
_BASIS = "sampled if the counts are of drawn answers, and exact if they are expected from exact chances."


def path_of(tables: StudyTables, name: str, ending: str = "") -> str:
    return f"data/{tables.study.slug}/{name.replace('.', '-')}{ending}.csv"


def table_csv(tables: StudyTables, name: str) -> bytes:
    view = tables.view(name)
    values = (value.alias(column) for column, value, _, _ in _columns(tables, view))
    return as_csv(view.frame.select(values))


def key_csv(tables: StudyTables, name: str) -> bytes:
    rows = [(column, shown, meaning) for column, _, shown, meaning in _columns(tables, tables.view(name))]
    return as_csv(pl.DataFrame(rows, ["column", "shown_under", "meaning"], orient="row"))


def _columns(tables: StudyTables, view: View) -> Iterator[tuple[str, pl.Expr, str, str]]:
    """Each one's name and values, its heading on the page, and its meaning."""
    yield "study", pl.repeat(tables.study.name, len(view.frame)), "", "The model and its strength."
    if view.frame.is_empty():  # A server lists every table's files, since it computes none until it is asked.
        return
    for key in view.keys:
        title = KEY_TITLES.get(key, key)
        yield key, pl.col(key), title, KEY_MEANINGS[key]
        if key in tables.labels.names:
            held = view.frame[key].unique()
            labels = {value: tables.labels.label(key, value) for value in held}
            yield f"{key}_label", pl.col(key).replace_strict(labels), title, f"What the pages call the {key} id."
            words = {value: " ".join(tables.legend.lines(key, value)) for value in held}
            yield f"{key}_meaning", pl.col(key).replace_strict(words), title, "What that label stands for."
    for column, meaning in (_CONTRAST_IDS if "contrast" in view.keys else {}).items():
        yield column, pl.col(column), "contrast", meaning
    for measure in view.measures:
        for column, meaning in measure.meanings.items():
            if column in view.frame:
                yield column, pl.col(column), measure.title, meaning
    if "basis" in view.frame:
        yield "basis", pl.col("basis"), "", _BASIS
