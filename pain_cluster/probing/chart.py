"""The chart of a summary: a panel for each direction, with a point for each group or a line along the layers."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pain_cluster.stats.drawing import Chart
from pain_cluster.stats.wording import printable, shortened

_MOST_DIRECTIONS, _MOST_POINTS, _MOST_LINES = 12, 30, 10
_STYLES: list[dict[str, Any]] = [
    {"color": colour, "marker": marker, "markersize": 4}
    for colour, marker in zip(color_sequences["petroff10"], "osD^vP*Xh<", strict=True)
]


def summary_chart(summary: pl.DataFrame, model: str, meaning: str) -> Chart:
    """`summary` is `labelled`, and `meaning` says what is averaged."""
    return Chart("summary", f"Mean projections by group, for {model}", partial(_draw, summary, model, meaning))


def _name(text: str) -> str:
    return shortened(printable(" ".join(text.split())), 36)


def _draw(summary: pl.DataFrame, model: str, meaning: str) -> Figure:
    lines, notes = summary["layer"].n_unique() > 1, ["Means, with 95% intervals over texts.", meaning]
    shown = {}
    for column, noun, most in (
        ("label", "groups", _MOST_LINES if lines else _MOST_POINTS),
        ("direction", "directions", _MOST_DIRECTIONS),
    ):
        every = summary[column].unique(maintain_order=True).to_list()
        shown[column] = every[:most]
        notes += [f"Only the first {most} of {len(every):,} {noun} are drawn."] * (len(every) > most)
    labels, directions = shown.values()
    notes += ["Groups are set slightly apart at each layer."] * (lines and len(labels) > 1)
    across = min(len(directions), 3)
    down, height = -(-len(directions) // across), 3.0 if lines else 1.1 + 0.28 * len(labels)
    figure = Figure((max(7.5, 1.5 + 3.2 * across), 0.6 + 0.2 * len(notes) + lines * 0.1 * len(labels) + down * height))
    for place, direction in enumerate(directions):
        axes = figure.add_subplot(down, across, place + 1)
        series = [summary.filter(direction=direction, label=label) for label in labels]
        (_lines if lines else _points)(axes, series)
        if not lines:
            names = [_name(label) * (place % across == 0) for label in labels]
            axes.set_yticks(range(len(labels)), names)
        axes.set_title(f"along {_name(direction)}", size=10, weight="bold")
    named = labels if lines and len(labels) > 1 else []
    handles = [Line2D([], [], **style) for style in _STYLES[: len(named)]]
    title = "\n".join([f"Projections in {_name(model)}", *notes])
    figure.legend(handles, list(map(_name, named)), loc="upper center", ncols=3, frameon=False, title=title)
    figure.legends[0].get_title().set_multialignment("center")
    return figure


def _points(axes: Axes, series: list[pl.DataFrame]) -> None:
    for place, rows in enumerate(series):
        for mean, low, high in rows["mean", "low", "high"].to_numpy():
            axes.errorbar(mean, place, xerr=[[mean - low], [high - mean]], color="#0062a0", marker="o", capsize=3)
    axes.set(ylim=(len(series) - 0.5, -0.5), xlabel=f"projection at layer {series[0]['layer'][0]}")
    axes.grid(axis="x")


def _lines(axes: Axes, series: list[pl.DataFrame]) -> None:
    """Groups are set slightly apart, so that none hides another that has the same means."""
    layers = pl.concat(series)["layer"].unique().sort().to_numpy()
    room = min(0.6 * np.diff(layers).min(), 0.025 * len(series) * np.ptp(layers)) if len(layers) > 1 else 0
    for place, (rows, style) in enumerate(zip(series, _STYLES, strict=False)):
        layer, mean, low, high = rows["layer", "mean", "low", "high"].to_numpy().T
        layer = layer + room * ((place + 0.5) / len(series) - 0.5)
        axes.fill_between(layer, low, high, color=style["color"], alpha=0.15, linewidth=0)
        axes.plot(layer, mean, **style)
    axes.set(xlabel="layer", ylabel="projection", xticks=layers[:: len(layers) // 9 + 1])
    axes.grid(axis="y")
