"""Which texts are behind each row of the summary, and what the summary shows."""

from collections.abc import Iterator, Sequence

import polars as pl

from pain_cluster.probing.tables import Projections, labelled
from pain_cluster.stats.wording import measured, shortened

LONGEST_LABEL = 80
_MOST_FINDINGS = 6


def members(run: Projections, summary: pl.DataFrame, group_by: Sequence[str]) -> pl.DataFrame:
    """A row for each `label` of the summary, as it is shown, and the `number` of each text that it counts."""
    groups = run.texts.select("number", "token").with_columns(group=run.groups(group_by))
    counted = groups.unique(["group", "token"], keep="first")["number"]

    def of(table: pl.DataFrame, *more: str) -> pl.DataFrame:
        rows = table.filter(layer=run.layers[0], direction=run.directions[0])
        rows = rows.filter(rows["number"].is_in(counted.implode()))
        names = labelled(pl.DataFrame([rows[name] for name in (*group_by, *more, "layer", "number")]))
        return names.select("label", "number", has_value=rows[summary["pool"][0]].is_not_null())

    found = of(run.by_text)
    if not summary["label"].is_in(found["label"].implode()).all():  # Its labels end in a role.
        found = of(run.by_message, "role")
    label = pl.col("label").map_elements(lambda text: shortened(text, LONGEST_LABEL), pl.String)
    return found.filter("has_value").select(label, "number").unique(maintain_order=True)


def findings(summary: pl.DataFrame) -> Iterator[str]:
    """For each direction, the two groups whose intervals are furthest apart at any layer."""
    if summary["label"].n_unique() < 2:
        yield "There is only one group, so nothing is compared. The setting group_by= splits the texts by a column."
        return
    directions = summary["direction"].unique(maintain_order=True)
    for direction in directions[:_MOST_FINDINGS]:
        yield f"Along “{direction}”, {_apart(summary.filter(direction=direction))}"
    if len(directions) > _MOST_FINDINGS:
        yield f"The table has the other {len(directions) - _MOST_FINDINGS:,} directions."


def _apart(summary: pl.DataFrame) -> str:
    known = summary.drop_nulls("low").filter(pl.len().over("layer") > 1)
    if known.is_empty():
        return "the data can't tell whether the groups differ: that takes two groups of at least two texts each."
    gap = pl.col("low").max() - pl.col("high").min()
    layers = known.group_by("layer", maintain_order=True).agg(gap=gap, size=gap / (pl.max("high") - pl.min("low")))
    apart = layers.filter(pl.col("gap") > 0)
    if apart.is_empty():
        return "the data can't tell whether the groups differ: their intervals all overlap."
    layer = apart.sort("size", maintain_order=True)["layer"][-1]
    high, low = (
        known.filter(layer=layer).sort(end).row(place, named=True) for end, place in (("low", -1), ("high", 0))
    )
    above, below = (f"“{shortened(row['label'], LONGEST_LABEL)}” ({measured(row['mean'])})" for row in (high, low))
    others = f" Some two groups are that far apart at {len(apart)} of the {len(layers)} layers." * (len(layers) > 1)
    return f"{above} is higher than {below} at layer {layer}, and their intervals don't overlap.{others}"
