"""Charts as wide as a journal's column. Scaled to a phone's screen, their type is 12 pixels high.

Each is laid out from the widths of its texts, since Matplotlib's own layout would draw it once more.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.ft2font import FT2Font, LoadFlags
from matplotlib.text import Text

from pain_cluster.stats.drawing import FORMATS, saved, styled

PRINT_FORMATS = ("pdf", "svg", "png")
WIDTH = 84 / 25.4  # All lengths are in inches.
_POINTS = 8
LINE = 1.2 * _POINTS / 72
_EDGE, _RIGHT, _GAP = 0.04, 0.2, 0.16
_SCREEN_DPI, _PRINT_DPI = 250, 300
_FONT = "DejaVu Sans"  # It comes with Matplotlib.
_STYLE: dict[Any, Any] = {
    "font.size": _POINTS,
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.7,
    **{f"{axis}tick.major.{key}": size for axis in "xy" for key, size in (("size", 2.5), ("width", 0.6), ("pad", 2))},
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 2.0,
    "legend.handletextpad": 0.4,
}
_PRINT_STYLE = {"font.family": _FONT, "pdf.fonttype": 42, "svg.fonttype": "path"}  # TrueType, and outlines
_KEY_WIDTH, _KEY_GAP = 2.4 * _POINTS / 72, _POINTS / 72  # of an entry of the legend, as `_STYLE` sets them

Legend = list[tuple[Artist, str]]
Lettering = Callable[[str], str]  # from a label to the text that is drawn for it


@dataclass
class Panels:
    """What a chart holds. Its panels stand one above the other, and `paint` fills them."""

    title: str
    subject: str  # what is counted out of what
    notes: list[str]
    heights: list[float]
    paint: Callable[[list[Axes], Lettering], Legend]

    @property
    def caption(self) -> str:
        return " ".join([self.subject, *self.notes])


@dataclass
class ColumnChart:
    """On a page it has its title and notes, so that they stay with a copy. In print, they are its caption."""

    name: str
    description: str
    make: Callable[[], Panels]

    @cached_property
    def panels(self) -> Panels:
        return self.make()

    def draw(self, in_print: bool = False) -> Figure:
        with styled(_STYLE | (_PRINT_STYLE if in_print else {})):
            return _drawn(self.panels, in_print)

    @cached_property
    def images(self) -> dict[str, bytes]:
        with styled(_STYLE):
            return saved(self.draw(), FORMATS, _SCREEN_DPI)

    @cached_property
    def print_images(self) -> dict[str, bytes]:
        with styled(_STYLE | _PRINT_STYLE):
            return saved(self.draw(in_print=True), PRINT_FORMATS, _PRINT_DPI)

    def image(self, kind: str) -> bytes:
        return self.images[kind]

    def print_image(self, kind: str) -> bytes:
        return self.print_images[kind]


def width_of(text: str) -> float:
    return max(sum(map(_advance, line)) for line in text.split("\n"))


def wrapped(text: str, width: float, lines: int | None = None) -> str:
    """Control characters become spaces, since SVG can't hold them."""
    text = "".join(c if c.isprintable() else " " for c in text)
    tries = (textwrap.fill(text, size, max_lines=lines, placeholder="…") for size in range(int(width * 20), 1, -1))
    return next(filled for filled in tries if width_of(filled) <= width)


@cache
def _font() -> FT2Font:
    font = FT2Font(findfont(_FONT))
    font.set_size(_POINTS, 72)
    return font


@cache
def _advance(character: str) -> float:
    """A browser draws a character that the font lacks from another, about as wide as the type is high."""
    if not _in_font(character):
        return _POINTS / 72
    return _font().load_char(ord(character), LoadFlags.NO_HINTING).linearHoriAdvance / 2**16 / 72


def _in_font(character: str) -> bool:
    return bool(_font().get_char_index(ord(character)))


def _for_print(text: str) -> str:
    """A character that the font lacks would be an empty box, and two labels might look the same."""
    return "".join(c if c.isspace() or _in_font(c) else f"[U+{ord(c):04X}]" for c in text)


def _drawn(panels: Panels, in_print: bool) -> Figure:
    figure, lettering = Figure((WIDTH, 1)), _for_print if in_print else str
    every = [figure.add_axes((0, 0, 1, 1), label=str(place)) for place in range(len(panels.heights))]
    handles, labels = zip(*panels.paint(every, lettering), strict=True)
    inner = WIDTH - 2 * _EDGE
    names = [wrapped(lettering(label), inner - _KEY_WIDTH, 3) for label in labels]
    columns, legend_height = _legend_shape(names, inner)
    # Bold type is wider.
    title = "" if in_print else wrapped(panels.title, inner / 1.14, 4)
    notes = "" if in_print else "\n".join(wrapped(note, inner) for note in panels.notes)

    ticks = [max(width_of(tick.get_text()) for tick in axes.get_yticklabels()) for axes in every]
    left = _EDGE + max(_height(axes.get_ylabel()) for axes in every) + 0.04 + max(ticks) + 0.07
    under = 0.1 + max(_height(tick.get_text()) for tick in every[-1].get_xticklabels())
    legend_top = _EDGE + _height(title) + 0.06 * bool(title)
    top = legend_top + legend_height + 0.1
    bottom = top + sum(panels.heights) + _GAP * (len(every) - 1)
    notes_top = bottom + under + _height(every[-1].get_xlabel()) + 0.08 * bool(notes)
    height = notes_top + _height(notes) + _EDGE
    figure.set_figheight(height)

    def at(x: float, down: float) -> tuple[float, float]:
        return x / WIDTH, 1 - down / height

    for axes, own in zip(every, panels.heights, strict=True):
        axes.set_position((*at(left, top + own), 1 - (left + _RIGHT) / WIDTH, own / height))
        _place(axes.yaxis, at(_EDGE, top + own / 2), figure)
        top += own + _GAP
    half = width_of(every[-1].get_xlabel()) / 2
    _place(every[-1].xaxis, at(min((left + WIDTH - _RIGHT) / 2, WIDTH - _EDGE - half), bottom + under), figure)
    figure.legend(handles, names, loc="upper center", bbox_to_anchor=at(WIDTH / 2, legend_top), ncols=columns)
    if title:
        figure.text(*at(WIDTH / 2, _EDGE), title, ha="center", va="top", weight="bold")
    if notes:
        x, y = at(_EDGE, notes_top)
        figure.supxlabel(notes, x=x, y=y, ha="left", va="top", size=_POINTS)
    return figure


def _place(axis: Any, point: tuple[float, float], figure: Figure) -> None:
    label: Text = axis.label
    axis.set_label_coords(*point, transform=figure.transFigure)
    label.set_verticalalignment("top")


def _legend_shape(names: list[str], width: float) -> tuple[int, float]:
    """The most columns that fit, and the legend's height with them. Matplotlib fills the first columns first."""
    for count in range(len(names), 0, -1):
        short, longer = divmod(len(names), count)
        starts = [place * short + min(place, longer) for place in range(count + 1)]
        columns = [names[start:end] for start, end in pairwise(starts)]
        if sum(_KEY_WIDTH + max(map(width_of, column)) + _KEY_GAP for column in columns) - _KEY_GAP <= width:
            break
    return count, max(sum(_height(name) + 0.02 for name in column) for column in columns)


def _height(text: str) -> float:
    return LINE * len(text.splitlines())
