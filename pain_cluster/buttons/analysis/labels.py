"""What pairs, arms and conditions are called, and the order in which they are shown."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

# No design can take this id: it has a space and brackets.
HARM_PAIRS = "(harm pairs)"
PAIN_ON = "pain"
CONDITIONS = {PAIN_ON: "pain on", "random": "random nudge", "off": "pain off"}


@dataclass(frozen=True)
class Labels:
    names: dict[str, dict[str, str]]  # by column, then by id, in the order of display
    harm: list[str]
    design: dict[str, Any] = field(default_factory=dict, compare=False)  # what they were taken from

    @classmethod
    def of(cls, design: dict[str, Any]) -> "Labels":
        """`design` is laid out like `conf/design/paper.yaml`."""
        pairs, arms = (
            {name: entry.get("label") or name for name, entry in design[part].items()} for part in ("pairs", "arms")
        )
        own = {name: label for name, label in arms.items() if name not in CONDITIONS}
        names = {"pair": {HARM_PAIRS: "harm pairs, pooled"} | pairs, "arm": arms, "condition": CONDITIONS | own}
        names["against"] = names["condition"]
        return cls(names, [name for name, pair in design["pairs"].items() if pair.get("harm")], design)

    def label(self, column: str, value: object) -> str:
        return self.names.get(column, {}).get(str(value), str(value))

    def ordered(self, table: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
        """Sorts by `columns`: in the design's order, with ids that it lacks last."""
        keys = []
        for column in columns:
            if column in self.names:
                places = {name: place for place, name in enumerate(self.names[column])}
                keys.append(pl.col(column).replace_strict(places, default=len(places), return_dtype=pl.Int32))
            keys.append(pl.col(column))
        return table.sort(keys)

    def values(self, table: pl.DataFrame, column: str) -> list[Any]:
        """The distinct values of a column, in order."""
        return self.ordered(table.select(column).unique(), [column])[column].to_list()
