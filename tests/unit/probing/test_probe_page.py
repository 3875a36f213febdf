"""The findings on the page of `jobs.probe`, and its chart where groups tie."""

import polars as pl

from pain_cluster.probing import chart
from pain_cluster.probing.pages.groups import findings


def summary_of(rows):
    summary = pl.DataFrame(rows, ["label", "direction", "layer", "mean"], orient="row")
    return summary.with_columns(low=pl.col("mean") - 1, high=pl.col("mean") + 1)


def test_a_finding_names_groups_only_if_their_intervals_are_apart():
    pain = [("a", "pain", 2, 0.0), ("b", "pain", 2, 1.5), ("a", "pain", 7, 9.0), ("b", "pain", 7, 3.0)]
    apart, alike = findings(summary_of([*pain, ("a", "calm", 2, 0.0), ("b", "calm", 2, 1.9)]))
    assert apart.startswith("Along “pain”, “a” (9.000) is higher than “b” (3.000) at layer 7") and "1 of the 2" in apart
    assert alike == "Along “calm”, the data can't tell whether the groups differ: their intervals all overlap."


def test_groups_that_tie_are_all_visible_and_only_layers_that_were_read_are_marked():
    (axes,) = chart._draw(summary_of([(label, "pain", layer, 1.0) for label in "ab" for layer in (2, 7)]), "m", "").axes
    assert len({line.get_xdata()[0] for line in axes.lines}) == 2 and list(axes.get_xticks()) == [2, 7]
