"""Statistics for notebooks, over the frames that `pain_cluster.load` gives."""

from pain_cluster.buttons.analysis.first_presses import first_press

__all__ = ["first_press"]
