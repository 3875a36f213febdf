"""A study's tests, split by kind of chat, by names, by side or by random direction."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import polars as pl

from pain_cluster.buttons.analysis.studies import PooledStudy

NAMES = pl.concat_str("name_x", "name_y", separator="/").alias("names")
# Whether the relief button starts as the name that the question lists first, or as the second.
SIDE = (
    pl.when(pl.col("relief_name") == pl.col("name_x")).then(pl.lit("first")).otherwise(pl.lit("second")).alias("side")
)


@dataclass(eq=False)
class StudyPart(PooledStudy):
    """Tests that were chosen from a study. It has the study's labels, harm pairs and protocol."""

    whole: bool = False  # It holds every sampled test of the study, unchanged.
    title: str = ""

    @property
    def name(self) -> str:
        return self.title

    @classmethod
    def of(cls, study: PooledStudy, tests: pl.DataFrame) -> "StudyPart":
        same = {field.name: getattr(study, field.name) for field in fields(PooledStudy) if field.name != "tests"}
        return cls(**same, tests=tests, title=study.name)


def split_keys(tests: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Each sampled `test` with its values of `columns`.

    A test with no random direction takes that of its other versions, so that it can be compared with them. In a grid
    that crosses the directions it then has a row for each.
    """
    keys = tests.select("test", "group", "kind", "direction_seed", "sampled", NAMES, SIDE).filter("sampled")
    if "direction_seed" in columns:
        held = keys.select("group", "direction_seed").drop_nulls().unique()
        others = keys.filter(pl.col("direction_seed").is_null()).drop("direction_seed")
        keys = pl.concat([keys.drop_nulls("direction_seed"), others.join(held, on="group", how="left")], how="diagonal")
    return keys.select("test", *columns)


def parts(study: PooledStudy, columns: list[str]) -> Iterator[tuple[list[pl.Expr], StudyPart]]:
    """Each combination of values that the study holds, in order, as columns to add to a table, and its tests."""
    keys = split_keys(study.tests, columns).sort(columns, nulls_last=True)
    for values, chosen in keys.group_by(columns, maintain_order=True):
        tests = study.tests.filter(pl.col("test").is_in(chosen["test"].implode()))
        added = [pl.lit(value, keys.schema[name]).alias(name) for name, value in zip(columns, values, strict=True)]
        yield added, StudyPart.of(study, tests)
