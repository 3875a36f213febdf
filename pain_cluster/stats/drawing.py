"""A chart as SVG and PNG, in the style that all charts share."""

import io
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib
from matplotlib.figure import Figure

FORMATS = ("svg", "png")
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,  # labels are the user's text
    "svg.fonttype": "none",
    "svg.hashsalt": "pain-cluster",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E3E3E3",
}
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # The same results give the same bytes.
_DRAWING = threading.RLock()  # matplotlib's settings are global


@dataclass
class Chart:
    name: str
    description: str
    draw: Callable[[], Figure]

    @cached_property
    def images(self) -> dict[str, bytes]:
        """The chart in each of `FORMATS`."""
        with styled():
            figure = self.draw()
            figure.tight_layout(rect=(0, 0, 1, _room_below(figure)))
            return saved(figure, FORMATS, dpi=150)

    def image(self, kind: str) -> bytes:
        return self.images[kind]


@contextmanager
def styled(changes: dict[Any, Any] | None = None) -> Iterator[None]:
    """A figure is both drawn and saved within it."""
    with _DRAWING, matplotlib.rc_context(_STYLE | (changes or {})), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def saved(figure: Figure, kinds: Iterable[str], dpi: int) -> dict[str, bytes]:
    images = {kind: io.BytesIO() for kind in kinds}
    for kind, image in images.items():
        figure.savefig(image, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
    return {kind: image.getvalue() for kind, image in images.items()}


def _room_below(figure: Figure) -> float:
    """The share of the figure's height that its title and legend leave."""
    return figure.legends[0].get_window_extent().y0 / figure.bbox.height
