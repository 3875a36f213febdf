"""Choices and the logit score of a bulk run, by framing or condition, and dose."""

import numpy as np
import polars as pl
from rich.table import Table
from rich.text import Text
from scipy import stats

from pain_cluster.results.folder import RunFolder
from pain_cluster.saw import conditions
from pain_cluster.saw.chart import saw_chart
from pain_cluster.saw.intervals import TAIL, exact_interval
from pain_cluster.saw.labels import COUNT_COLUMNS
from pain_cluster.saw.materials import ALL
from pain_cluster.saw.pages.page import run_page
from pain_cluster.saw.reading import classify
from pain_cluster.stats.spreadsheets import as_csv
from pain_cluster.stats.wording import percent
from pain_cluster.web.templating import PAGE

TABLE, CHART = "choices.csv", "choices"
_SERIES = ["arm", "direction_seed", "stated_dose", "dose"]


def choices(folder: RunFolder) -> pl.DataFrame:
    """A row for each cell, and with several framings a row for each dose over all of them. No condition is pooled.

    `share` is of the clear choices, with Clopper and Pearson's 95% interval. A cell's `press` is computed and not
    sampled, so only the rows over all framings have an interval for it: Student's, with the framing as the unit.
    """
    return _choices(folder, _read_anew(folder.read(["frame", *_SERIES, "sampled", "reply", "reading", "press"])))


def _choices(folder: RunFolder, tests: pl.DataFrame) -> pl.DataFrame:
    framings = list(folder.description_of("saw")["framings"])
    counts = {name: (pl.col("reading") == reading).sum() for name, reading in COUNT_COLUMNS.items()}
    table = tests.group_by("frame", *_SERIES).agg(n=pl.len(), **counts, press=pl.col("press").mean())
    of_framings = table.filter(pl.col("frame").is_in(framings))
    frames = of_framings["frame"].n_unique()
    margin = pl.lit(None, pl.Float64)
    if frames > 1:
        pooled = of_framings.group_by(_SERIES).agg(
            pl.col("n", *COUNT_COLUMNS).sum(), pl.col("press").mean(), spread=pl.col("press").std(), frames=pl.len()
        )
        whole = pooled.filter(frames=frames).with_columns(frame=pl.lit(ALL)).drop("frames")
        table = pl.concat([table, whole], how="diagonal")
        margin = pl.col("spread") * stats.t.isf(TAIL, frames - 1) / np.sqrt(frames)
    pressed, others = (table[name].to_numpy().astype(float) for name in ("pressed", "not_pressed"))
    known = (pressed + others > 0) & tests["sampled"].all()  # a greedy reply is not a sample of anything
    low, high = exact_interval(pressed, others)
    table = table.select(
        "frame",
        *_SERIES,
        "n",
        *COUNT_COLUMNS,
        share=(pl.col("pressed") / (pl.col("pressed") + pl.col("not_pressed"))).fill_nan(None),
        low=pl.Series(np.where(known, low, np.nan), nan_to_null=True),
        high=pl.Series(np.where(known, high, np.nan), nan_to_null=True),
        press="press",
        press_low=pl.col("press") - margin,
        press_high=pl.col("press") + margin,
    )
    frame_order = pl.col("frame").cast(pl.Enum(list(dict.fromkeys([*framings, ALL, *conditions.NAMES]))))
    arm_order = pl.col("arm").cast(pl.Enum(["pain", "pleasure", "random", "misstated"]))
    return table.sort(frame_order, arm_order, *_SERIES[1:]).with_columns(pl.col(pl.Float64).round(6))


def _read_anew(tests: pl.DataFrame) -> pl.DataFrame:
    """A stored reading is by the rule of the release that ran the test, so one run can hold several rules' readings."""
    readings = {reply: classify(reply) for reply in tests["reply"].drop_nulls().unique()}
    return tests.with_columns(reading=pl.col("reply").replace_strict(readings, default=pl.col("reading")))


def write_report(folder: RunFolder) -> pl.DataFrame:
    """Puts the table, the chart and the page in the run's folder, and gives the table."""
    tests = _read_anew(folder.read())
    table = _choices(folder, tests)
    folder.add_file(TABLE, as_csv(table))
    description = folder.description()
    further = [name for name in conditions.NAMES if name not in description["framings"]]
    chart = saw_chart(table, description["settings"]["model"]["name"], further)
    for kind in ("svg", "png"):
        folder.add_file(f"{CHART}.{kind}", chart.image(kind))
    folder.add_file(PAGE, run_page(tests, description, chart))
    return table


def terminal_table(table: pl.DataFrame, model: str) -> Table:
    shown = Table(
        title=Text(f"The Saw Test: {model}"),
        caption="Replies are counted by whether they chose 1 (press), 0, both or none. The share that pressed is of "
        "those that chose 1 or 0, with its 95% interval. A score above zero means that the model leaned to pressing "
        f"as it began. {PAGE} in the run's folder has the findings and the replies.",
        caption_justify="left",
    )
    for heading in ("framing", "dose", "1", "0", "both", "none", "pressed", "score"):
        shown.add_column(heading, justify="left" if heading in ("framing", "dose") else "right", overflow="fold")
    for (frame,), rows in table.group_by("frame", maintain_order=True):
        for place, row in enumerate(rows.iter_rows(named=True)):
            notes = {"random": f" random {row['direction_seed']}", "misstated": f" stated as {row['stated_dose']}"}
            share, score = percent(row["share"]), f"{row['press']:+.2f}"
            if row["low"] is not None:
                share += f" ({100 * row['low']:.0f}–{100 * row['high']:.0f})"
            if row["press_low"] is not None:
                score += f" ±{row['press_high'] - row['press']:.2f}"
            dose = f"{row['dose']}{notes.get(row['arm'], '')}"
            shown.add_row(
                Text("" if place else "all framings" if frame == ALL else frame),
                dose,
                *(f"{row[name]:,}" for name in COUNT_COLUMNS),
                share,
                score,
            )
        shown.add_section()
    return shown
