"""Statistics of the two-button test: studies, tables, charts and comparisons."""

from pain_cluster.buttons.analysis.first_presses import first_press

__all__ = ["first_press"]
