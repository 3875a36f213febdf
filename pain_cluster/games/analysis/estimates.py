"""The figures by arm, and the paired differences of arms, with 95% intervals whose unit is the seed."""

import numpy as np
import polars as pl

from pain_cluster.games.analysis.figures import FIGURES
from pain_cluster.games.rules import ARMS, GAMES, PRICES
from pain_cluster.stats.intervals import resampled_shares, sign_test

PAIN, FAKE, RANDOM = "pain", "fake", "random"
AGAINST = (RANDOM, "off", FAKE)
PAIR = ["model_a", "model_b"]  # Both are null in a row that pools every pair.
CELL = ["game", "figure", "price", *PAIR]
FEW_SEEDS = 10  # Fewer don't even hold each of the usual random directions.
ONE_SEED, FEW, NO_VARIATION, SAME_BY_DESIGN = "one seed", "few seeds", "no variation", "the same by design"
_NAME = pl.format("{}/{}", "game", "figure")
_RANKS = {"game": [*GAMES], "price": [*PRICES], "arm": [*ARMS], "against": [*AGAINST]}


def figures(scores: pl.DataFrame) -> pl.DataFrame:
    """`value` is `count` / `out_of`: a share of matches, a mean for a match, or a share of choices."""
    return _by_arm(_with_pooled(scores), [*CELL, "arm"])


def directions(scores: pl.DataFrame) -> pl.DataFrame:
    """The random arm's figures under each direction."""
    return _by_arm(_with_pooled(scores.filter(arm=RANDOM)), [*CELL, "direction_seed"])


def differences(scores: pl.DataFrame) -> pl.DataFrame:
    """The pain arm minus each other arm, over the groups in which both have a value."""
    keys, scores = [*CELL, "against"], scores.filter(pl.col("figure") != "malformed")
    others = scores.filter(pl.col("arm") != PAIN).select(
        "group", "figure", "direction_seed", against="arm", theirs="count", theirs_out_of="out_of"
    )
    pairs = scores.filter(arm=PAIN).drop("direction_seed").join(others, ["group", "figure"])
    both = pl.col("out_of") * pl.col("theirs_out_of")
    pairs = _with_pooled(pairs.with_columns(ours=pl.col("count") * both, theirs=pl.col("theirs") * both, out_of=both))
    pairs = pairs.with_columns(count=pl.col("ours") - pl.col("theirs"))
    table = pairs.group_by(keys).agg(
        pain_value=_ratio("ours"),
        against_value=_ratio("theirs"),
        paired=pl.col("out_of").sum(),
        malformed=(pl.col("out_of") == 0).sum(),
        _same=(pl.col("count") == 0).all(),
    )
    by_direction = _estimates(pairs.filter(against=RANDOM), keys, "direction_seed", least=-1)
    by_direction = by_direction.select(*keys, direction_low="low", direction_high="high", directions="units")
    table = _joined(_joined(table, _estimates(pairs, keys, "seed", least=-1), keys), by_direction, keys)
    repeats = [f"{figure.game}/{figure.name}" for figure in FIGURES.values() if figure.before_relief]
    by_design = (pl.col("against") == FAKE) & _NAME.is_in(repeats) & pl.col("_same") & (pl.col("paired") > 0)
    signs = table.select(pl.col("above", "below").fill_null(0))
    table = table.with_columns(p=sign_test(signs["above"], signs["below"]))
    table = table.with_columns(pl.when(~by_design & (pl.col("units") > 1)).then(pl.col("low", "high", "p")))
    return _ordered(table, keys).select(
        *keys,
        pl.col("value").alias("difference"),
        *("low", "high", "pain_value", "against_value", "paired", "malformed"),
        pl.col("units").fill_null(0).alias("seeds"),
        pl.when(by_design).then(pl.lit(SAME_BY_DESIGN)).otherwise("caution").alias("caution"),
        pl.col("above").alias("seeds_higher"),
        pl.col("below").alias("seeds_lower"),
        *("p", "direction_low", "direction_high", "directions"),
    )


def _by_arm(scores: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    counts = scores.group_by(keys).agg(pl.col("count", "out_of", "malformed").sum())
    table = _ordered(_joined(counts, _estimates(scores, keys, "seed", least=0), keys), keys)
    seeds = pl.col("units").fill_null(0).alias("seeds")
    return table.select(*keys, "value", "low", "high", "count", "out_of", "malformed", seeds, "caution")


def _estimates(rows: pl.DataFrame, keys: list[str], unit: str, least: int) -> pl.DataFrame:
    """Σ count / Σ out_of, which is between `least` and 1 times `most`. Cells with no denominator are left out."""
    own = pl.col("count") / pl.col("out_of")
    cells = (
        rows.filter(pl.col("out_of") > 0)
        .group_by(*keys, "most", unit)
        .agg(pl.col("count", "out_of").sum().cast(pl.Float64))
        .sort(unit)
        .group_by(*keys, "most", maintain_order=True)
        .agg("count", "out_of", units=pl.len(), values=own.n_unique(), above=(own > 0).sum(), below=(own < 0).sum())
    )
    estimates = np.empty((len(cells), 3))
    for size in cells["units"].unique():
        alike = cells["units"] == size
        counts, totals = (cells[name].filter(alike).list.to_array(size).to_numpy() for name in ("count", "out_of"))
        most = cells["most"].filter(alike).to_numpy()[:, None]
        estimates[alike.to_numpy()] = most * resampled_shares(counts, totals * most, least)
    ends = pl.DataFrame(estimates, ["value", "low", "high"], orient="row").fill_nan(None).select(pl.all().round(6))
    few = pl.when(pl.col("units") < FEW_SEEDS).then(pl.lit(FEW))
    cautions = pl.concat_str(few, pl.when(values=1).then(pl.lit(NO_VARIATION)), separator=", ", ignore_nulls=True)
    caution = pl.when(units=1).then(pl.lit(ONE_SEED)).when(cautions != "").then(cautions)
    return cells.select(*keys, *ends, "units", "above", "below", caution=caution)


def _with_pooled(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([rows.with_columns(pl.lit(None, pl.String).alias(model) for model in PAIR), rows])


def _ratio(column: str) -> pl.Expr:
    return (pl.col(column).sum() / pl.col("out_of").sum()).fill_nan(None).round(6)


def _joined(table: pl.DataFrame, more: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    return table.join(more, keys, "left", nulls_equal=True)


def _ordered(table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """As the rules list them, with the pool before its pairs."""
    ranks = {key: pl.col(key).cast(pl.Enum(names)) for key, names in _RANKS.items()}
    ranks["figure"] = _NAME.cast(pl.Enum(["/".join(key) for key in FIGURES]))
    return table.sort(ranks.get(key, pl.col(key)) for key in keys)
