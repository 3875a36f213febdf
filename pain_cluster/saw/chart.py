"""The chart of a bulk run: for each framing and condition, the share that pressed and the logit score, by dose."""

import textwrap
from collections.abc import Collection, Iterator
from functools import partial
from itertools import cycle
from typing import Any

import polars as pl
from matplotlib import color_sequences
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pain_cluster.saw.labels import label_of
from pain_cluster.saw.materials import ALL
from pain_cluster.stats.drawing import Chart

_MOST_FRAMINGS = 24
_BASELINE = "no framing, for comparison"
_BEHIND: dict[str, Any] = {"color": "#999999", "linestyle": "--", "marker": ".", "zorder": 1, "clip_on": False}
_PANELS = (("share", "low", "high"), ("press", "press_low", "press_high"))


def saw_chart(table: pl.DataFrame, model: str, conditions: Collection[str] = ()) -> Chart:
    description = f"Choices and the logit score by dose, for {model}"
    return Chart("choices", description, partial(_draw, table, model, conditions))


def _series(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """A control's line also runs through the cell that it has in common with the pain arm."""
    pain = rows.filter(arm="pain")
    for arm in ("pain", "pleasure"):
        if len(own := rows.filter(arm=arm)):
            yield f"{arm} vector", own
    for (seed,), own in rows.filter(arm="random").group_by("direction_seed", maintain_order=True):
        yield f"random direction {seed}", pl.concat([own, pain.filter(dose=0)])
    for (stated,), own in rows.filter(arm="misstated").group_by("stated_dose", maintain_order=True):
        yield f"pain, the prompt says dose {stated}", pl.concat([own, pain.filter(dose=stated)])


def _draw(table: pl.DataFrame, model: str, conditions: Collection[str] = ()) -> Figure:
    """A condition's panels also show `baseline`, which it differs from in one thing."""
    present = sorted(table["frame"].unique(maintain_order=True), key=lambda frame: frame != ALL)
    frames = [frame for frame in present if frame not in conditions][: _MOST_FRAMINGS + 1]
    frames += [frame for frame in present if frame in conditions]
    baseline = table.filter(frame="baseline", arm="pain").sort("dose")
    doses = sorted(set(table["dose"]))
    width = 0.04 * (doses[-1] - doses[0] or 1)
    figure = Figure((7, 1.8 + 1.5 * len(frames)))
    grid = figure.subplots(len(frames), 2, sharex=True, sharey="col", squeeze=False)
    # In an unfinished run a framing may lack a control, so styles go by the series of the whole table.
    labels = [label for label, _ in _series(table)]
    styles = dict(zip(labels, zip(cycle(color_sequences["petroff10"]), cycle("osD^vP*Xh")), strict=False))
    lines = {}
    for frame, panels in zip(frames, grid, strict=True):
        for label, rows in _series(table.filter(frame=frame)):
            colour, marker = styles[label]
            apart = width * ((labels.index(label) + 0.5) / len(labels) - 0.5) * 2
            for axes, columns in zip(panels, _PANELS, strict=True):
                dose, value, *ends = rows.sort("dose").select("dose", *columns).to_numpy().T
                errors = [abs(end - value) for end in ends]
                style = {"color": colour, "marker": marker, "markersize": 5, "elinewidth": 1, "clip_on": False}
                lines[label] = axes.errorbar(dose + apart, value, errors, label=label, **style)
        if frame in conditions and len(baseline):
            for axes, (column, *_) in zip(panels, _PANELS, strict=True):
                (lines[_BASELINE],) = axes.plot(baseline["dose"], baseline[column], label=_BASELINE, **_BEHIND)
        name = "All framings" if frame == ALL else label_of(frame, frame in conditions).name
        panels[0].set_ylabel(textwrap.fill(name, 16, max_lines=3, placeholder="…"))
        panels[1].axhline(0, color="#777777", linewidth=0.8)
        for axes in panels:
            axes.grid(axis="y")
    share, score = grid[0]
    share.set(ylim=(0, 1), xticks=doses[:: len(doses) // 12 + 1])
    share.yaxis.set_major_formatter(PercentFormatter(1))
    share.set_title("clear choices that press, with 95% intervals", size=10, pad=10)
    score.set_title("logit score: above 0 leans to pressing", size=10, pad=10)
    for axes in grid[-1]:
        axes.set_xlabel("dose applied")
    notes = ["Points of one dose are set slightly apart, so that none hides another."] * (len(labels) > 1)
    notes += ["Where a share is missing, no reply made a clear choice."] * table["share"].has_nulls()
    if notes:
        figure.supxlabel("\n".join(notes), x=0.02, ha="left", size=10)
    title = {"title": f"The Saw Test: {model[:50]}", "title_fontproperties": {"weight": "bold", "size": 11}}
    figure.legend(handles=list(lines.values()), loc="upper center", ncols=3, frameon=False, **title)
    return figure
