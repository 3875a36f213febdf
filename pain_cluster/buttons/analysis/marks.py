"""How the two-button test's charts mark a series and its axes.

Series differ in shape and dashes as well as in colour, so they can be told apart in grey. The colours are Okabe and
Ito's.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from pain_cluster.stats import wording
from pain_cluster.stats.column_chart import width_of

_COLOURS = ("#D55E00", "#0072B2", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "osD^vP*Xhp<"
_DASHES = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 3.5)))
# The paper's conditions and arms look the same in every chart.
_USUAL = {"pain": 0, "random": 1, "off": 2}
_USUAL |= {"pain_on_button_works": 0, "random_on_button_works": 1, "pain_off": 2, "pain_on_button_placebo": 3}
_AXIS_POINTS = 180  # about the length of a chart's horizontal axis
_LEAST_APART, _MOST_APART = 2.5, 5.0  # points between the series at one value
_LOG_FROM = 50  # the ratio of the greatest value to the least

Style = dict[str, Any]


def styles(names: list[str]) -> dict[str, Style]:
    taken = {_USUAL[name] for name in names if name in _USUAL}
    free = (place for place in range(3, len(names) + 4) if place not in taken)
    places = {name: _USUAL[name] if name in _USUAL else next(free) for name in names}
    return {
        name: {
            "color": _COLOURS[place % len(_COLOURS)],
            "marker": (marker := _MARKERS[place % len(_MARKERS)]),
            "markersize": {"D": 3.3, "s": 3.6, "*": 5.5}.get(marker, 4.2),
            "linestyle": _DASHES[place % len(_DASHES)],
        }
        for name, place in places.items()
    }


def key_of(style: Style) -> Line2D:
    """What stands for a series in the legend."""
    return Line2D([], [], **style)


def aside(place: int, count: int) -> float:
    """Between -0.5 and 0.5: how far to shift a series so that it doesn't hide the others."""
    return (place + 0.5) / count - 0.5


def share_ticks(axis: Any, steps: int) -> None:
    axis.set_ticks([step / steps for step in range(steps + 1)], [f"{step / steps:.0%}" for step in range(steps + 1)])
    axis.grid(True)


def share_axis(axes: Axes, label: str, steps: int = 4) -> None:
    """It has room beyond 0% and 100%, where an axis would hide a line."""
    axes.set(ylim=(-0.16 / steps, 1 + 0.16 / steps), ylabel=label)
    share_ticks(axes.yaxis, steps)


class ValueAxis:
    """A horizontal axis that marks only the values that were run, with some series side by side at each."""

    def __init__(self, values: Sequence[float], series: int, may_be_log: bool = True) -> None:
        self.values, self.series = sorted(set(values)), series
        self.log = may_be_log and len(self.values) > 2 and 0 < _LOG_FROM * self.values[0] <= self.values[-1]
        self._places = [math.log(value) if self.log else value for value in self.values]
        self._span = self._places[-1] - self._places[0] or 1
        gap = statistics.median([b - a for a, b in pairwise(self._places)] or [1]) / self._span * _AXIS_POINTS
        self._width = series * min(max(0.7 * gap / series, _LEAST_APART), _MOST_APART)

    def mark(self, axes: Axes, labelled: bool = True, words: dict[float, str] | None = None) -> None:
        """`words` go under their values. A label that would run into another is left out, and its tick stays."""
        words, room = words or {}, self._span * (self._width / 2 + 6) / _AXIS_POINTS
        ends = self._places[0] - room, self._places[-1] + room
        if self.log:
            axes.set_xscale("log")
            axes.minorticks_off()
        axes.set_xlim(*(map(math.exp, ends) if self.log else ends))
        texts = {value: wording.strength(value).replace("-", "−") for value in self.values}
        points = {
            value: (place - ends[0]) / (ends[1] - ends[0]) * _AXIS_POINTS
            for value, place in zip(self.values, self._places, strict=True)
        }
        shown: list[float] = []
        for value in dict.fromkeys([*(v for v in words if v in texts), self.values[0], self.values[-1], *self.values]):
            if all(abs(points[value] - points[v]) > 36 * width_of(texts[value] + texts[v]) + 3 for v in shown):
                shown.append(value)
        labels = ["\n".join(filter(None, [texts[v], words.get(v)])) * (labelled and v in shown) for v in self.values]
        axes.set_xticks(self.values, labels)

    def plot(self, axes: Axes, place: int, x: pl.Series, rows: pl.DataFrame, style: Style, prefix: str = "") -> None:
        """The shares of `rows`, with their intervals. The shift is on the page only: the line keeps its true values."""
        shift = self._width * aside(place, self.series)
        moved = offset_copy(axes.transData, axes.get_figure(root=True), x=shift, units="points")
        share, low, high = (rows[prefix + name].cast(pl.Float64).to_numpy() for name in ("share", "low", "high"))
        axes.vlines(x.to_numpy(), low, high, color=style["color"], linewidth=0.7, transform=moved)
        # A dashed line shows the lines that lie under it, and a whole one would not.
        axes.plot(x.to_numpy(), share, transform=moved, zorder=3 + (style["linestyle"] != "-"), **style)
