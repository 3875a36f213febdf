"""The difference between two shares that are counted on the same independent units, and Holm's correction.

docs/statistics.md gives the reasons, and how the interval and the test fare in simulations.
"""

import polars as pl

from pain_cluster.stats.intervals import unseen_share

LEVEL = 0.05
FEW = 6  # Fewer coins than this fall the same way more than 5% of the time.
_SIDES = ("", "against_")


def paired_differences(units: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """For each value of `keys`: `share` less `against_share`, with its 95% interval and two-sided p-value.

    `units` has one row a unit, with `hits`, `total`, `against_hits` and `against_total`. The test is Student's, with
    the jackknife's standard error. Where all totals are equal, that is the paired t-test.
    """
    from scipy.special import stdtr, stdtrit  # late: a launch prints its counts without it

    cells = _estimates(units, keys)
    freedom = (cells["effective"] - 1).clip(1).to_numpy()
    ratio = (cells["difference"].abs() / cells["error"]).fill_nan(0).to_numpy()
    difference, student = pl.col("difference"), pl.Series(2 * stdtr(freedom, -ratio))
    margin = pl.col("error") * pl.Series(stdtrit(freedom, 1 - LEVEL / 2))
    # If k units differ at all, they all fall the same way by chance this often, however alike their differences are.
    least_p = (2.0 ** (1.0 - pl.col("differing"))).clip(upper_bound=1)
    cells = cells.with_columns(p=pl.max_horizontal(student, least_p), margin=margin)

    # Units that nearly all show the same difference say little of its spread, so others that were not seen are allowed
    # for. If the test finds a difference, those on the side of 0 have none; otherwise, the interval reaches 0.
    unseen = pl.when(pl.col("departing") < FEW).then(unseen_share(pl.col("effective"))).otherwise(0)
    found = pl.col("p") < LEVEL

    def end(sign: int) -> pl.Expr:
        towards = pl.when(found & (sign * difference < 0)).then(0).otherwise(sign)
        to_zero = pl.when(~found).then(-sign * difference)
        reach = pl.max_horizontal("margin", unseen * (towards - difference).abs(), to_zero)
        return (difference + sign * reach).clip(-1, 1)

    known = pl.col("error").is_not_null()
    tested = {"low": end(-1), "high": end(1), "p": pl.col("p")}
    cells = cells.with_columns(pl.when(known).then(value).alias(name) for name, value in tested.items())
    return cells.drop("margin", "departing")


def _estimates(units: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The `error` is null unless each side has something to count in two units or more."""
    counts = [(pl.col(f"{side}hits"), pl.col(f"{side}total")) for side in _SIDES]
    ours, theirs = (hits.sum() / total.sum() for hits, total in counts)
    without = [(hits.sum().over(keys) - hits) / (total.sum().over(keys) - total) for hits, total in counts]
    own = [hits / total for hits, total in counts]
    # Sums of thirds miss their true values by rounding, which must not pass for a difference.
    units = units.filter(pl.col("total") + pl.col("against_total") > 0).with_columns(
        _without=(without[0] - without[1]).round(12), _own=(own[0] - own[1]).round(9).fill_nan(0) + 0.0
    )
    enough = pl.all_horizontal((total > 0).sum() > 1 for _, total in counts)
    cells = units.group_by(keys).agg(
        share=ours.fill_nan(None),
        against_share=theirs.fill_nan(None),
        difference=(ours - theirs).round(12).fill_nan(None),
        error=(pl.col("_without").var(ddof=0) * (pl.len() - 1)).sqrt().round(12),
        enough=enough,
        units=pl.len(),
        effective=pl.min_horizontal(total.sum() ** 2 / (total**2).sum() for _, total in counts),  # Kish's number
        differing=(pl.col("_own") != 0).sum(),
        departing=pl.len() - pl.col("_own").unique_counts().max(),
    )
    return cells.with_columns(error=pl.when("enough").then("error")).drop("enough")


def with_holm(table: pl.DataFrame, within: pl.Expr | None = None) -> pl.DataFrame:
    """Adds `holm_p` and the size of the `family`, which is every row that has a `p`, or those alike in `within`."""
    group = pl.lit(0) if within is None else within
    p = pl.col("p")
    scaled = (p * (p.count() - pl.int_range(pl.len()))).cum_max().clip(upper_bound=1)
    ranked = table.with_row_index("_row").with_columns(_group=group).sort("p", nulls_last=True)
    ranked = ranked.with_columns(holm_p=scaled.over("_group"), family=p.count().over("_group"))
    return ranked.sort("_row").drop("_row", "_group")
