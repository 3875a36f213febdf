"""Statistics of the two-button test: studies, tables, charts and comparisons."""
