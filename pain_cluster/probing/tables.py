"""A run's projections by token, message or text, and their means by group."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from pain_cluster.errors import require
from pain_cluster.probing.study import SCHEMA, VERSION
from pain_cluster.results.folder import RunFolder
from pain_cluster.stats.intervals import margin_of_mean

_ROWS_AT_ONCE = 1_000_000


class Projections:
    """A *view* is one layer and one direction."""

    def __init__(self, folder: RunFolder) -> None:
        self.description = folder.description_of("probe")
        identity = self.description["identity"]
        require(identity["version"] == VERSION, f"{folder.path} is from another release. Upgrade pain-cluster.")
        self.texts = folder.read()
        self.layers, self.directions = identity["layers_read"], identity["directions"]
        layers, directions = pl.Series("layer", self.layers, pl.Int32), pl.Series("direction", self.directions)
        self.views = _crossed(layers.to_frame(), directions.to_frame())
        self.columns = [name for name in self.texts.columns if name not in SCHEMA.names]  # the file's own
        self.values = self.texts["projections"].explode().to_numpy().reshape(-1, len(self.views))  # [tokens, views]

    @cached_property
    def tokens(self) -> pl.DataFrame:
        """A row for each row of `values`."""
        listed, position = ["token", "piece", "message", "pooled"], pl.int_range(pl.len(), dtype=pl.Int32)
        tokens = self.texts.select("number", *listed).explode(listed)
        roles = self.texts.select("number", role="roles").explode("role")
        roles = roles.with_columns(message=position.over("number"))
        tokens = tokens.join(roles, ["number", "message"], how="left", maintain_order="left")
        return tokens.select("number", position.over("number").alias("position"), *listed[:3], "role", "pooled")

    def by_token(self) -> Iterator[pl.DataFrame]:
        """In parts, since the whole may not fit in memory."""
        step = max(_ROWS_AT_ONCE // len(self.views), 1)
        for start in range(0, len(self.tokens), step):
            yield self._table(self.tokens[start : start + step], projection=self.values[start : start + step])

    @cached_property
    def by_message(self) -> pl.DataFrame:
        tokens = self.tokens.with_row_index("rows").drop_nulls("message")
        messages = tokens.group_by("number", "message", "role", maintain_order=True).agg(
            text=pl.col("piece").str.join(), rows=pl.col("rows").filter("pooled")
        )
        return self._pooled(messages)

    @cached_property
    def by_text(self) -> pl.DataFrame:
        tokens = self.tokens.with_row_index("rows")
        texts = tokens.group_by("number", maintain_order=True).agg(pl.col("rows").filter("pooled"))
        lengths = self.texts["token"].list.len().to_numpy()
        final = np.where(lengths[:, None] > 1, self.values[lengths.cumsum() - 1], np.nan)
        return self._pooled(texts.with_columns(self.texts["text"]), final=final)

    def _pooled(self, parts: pl.DataFrame, **more: np.ndarray) -> pl.DataFrame:
        """`parts` lists, as `rows`, the rows of `values` that count for each."""
        mean, last = np.full((2, len(parts), len(self.views)), np.nan, np.float32)
        for i, rows in enumerate(parts["rows"].to_list()):
            if rows:
                mean[i], last[i] = self.values[rows].mean(0, np.float64), self.values[rows[-1]]
        keys = parts.with_columns(tokens=pl.col("rows").list.len().cast(pl.Int32)).drop("rows")
        return self._table(keys, mean=mean, last=last, **more)

    def _table(self, keys: pl.DataFrame, **values: np.ndarray) -> pl.DataFrame:
        """Each of `values` is [keys, views]."""
        series = [pl.Series(name, array.ravel(), pl.Float32, nan_to_null=True) for name, array in values.items()]
        table = _crossed(keys, self.views).with_columns(series)
        return table.join(self.texts["number", *self.columns], "number", how="left", maintain_order="left")

    def summary(self, by: str, pool: str, group_by: Sequence[str]) -> pl.DataFrame:
        """The mean of each group, with Student's 95% interval. The unit is the text, however long it is.

        So by message, a text's messages of one role are averaged first. Copies of a text count once in their group.
        """
        table, roles = (self.by_message, ["role"]) if by == "message" else (self.by_text, [])
        # Polars reads some names as patterns, so the groups go by number.
        groups = self.groups(group_by)
        texts = self.texts.select("number", "token").with_columns(group=groups)
        kept = texts.unique(["group", "token"], keep="first").drop("token")
        keys = ["group", *roles, "layer", "direction"]
        table = table.select("number", *keys[1:], pl.col(pool).cast(pl.Float64).alias("mean"))
        units = table.join(kept, "number", maintain_order="left").group_by("number", *keys, maintain_order=True).mean()
        value = pl.col("mean")
        means = units.group_by(keys, maintain_order=True).agg(
            pl.col("number").first(), texts=value.count(), mean=value.mean(), spread=value.std()
        )
        means = means.sort(pl.col("direction").cast(pl.Enum(self.directions)), "layer", "group", maintain_order=True)
        margin = margin_of_mean(means["spread"], means["texts"])
        labels = [self.texts[name].gather(self.texts["number"].search_sorted(means["number"])) for name in group_by]
        ends = {"low": value - margin, "high": value + margin}
        return pl.DataFrame([*labels, *means.select(*keys[1:], pl.lit(pool).alias("pool"), "texts", "mean", **ends)])

    def groups(self, group_by: Sequence[str]) -> pl.Series:
        """Each text's group, numbered in the order of the file."""
        numbers: dict[tuple[object, ...], int] = {}
        labels = zip(*(self.texts[name] for name in group_by), strict=True) if group_by else [()] * len(self.texts)
        return pl.Series("group", [numbers.setdefault(label, len(numbers)) for label in labels])


def _crossed(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    return left.join(right, how="cross", maintain_order="left_right")


def labelled(summary: pl.DataFrame) -> pl.DataFrame:
    """The summary for showing, with one `label` in place of the columns that it is grouped by."""
    count = summary.get_column_index("layer")
    keys = zip(*summary.get_columns()[:count], strict=True) if count else [("all texts",)] * len(summary)
    labels = [" · ".join("(none)" if value is None else str(value) for value in key) for key in keys]
    return pl.DataFrame([pl.Series("label", labels), *summary.get_columns()[count:]])
