"""Contrasts between the arms of made-up models, on the grids of `simulated_grids`.

As a script, it prints the figures that docs/statistics.md gives for contrasts and for the chats needed.
"""

import numpy as np
import polars as pl
from simulated_grids import ALL_EFFECTS, Models, covered

from pain_cluster.buttons.analysis.contrasts import by_index, chats_needed, compared, matched
from pain_cluster.stats.differences import with_holm

# Both sides share their draws, and half the variance of each chat's effect. The rest is each side's own.
CASES = {
    "full grid": ((0.5, 0.4), {}),
    "chats differ widely": ((0.4, 0.3), {"chats": 1.5}),
    "kinds, names and directions matter": ((0.5, 0.4), ALL_EFFECTS),
    "rare presses": ((0.03, 0.01), {}),
    "rare presses, in chats that differ widely": ((0.03, 0.01), {"chats": 1.5}),
    "kinds of 5, 10 and 60 chats": ((0.5, 0.4), {"lengths": (5, 10, 60)}),
    "pilot of 10": ((0.5, 0.3), {"pilot": 10}),
    "pilot of 3": ((0.5, 0.3), {"pilot": 3}),
}
# The one known case in which the interval is too narrow: a few chats hold nearly all of a tiny difference.
SKEWED = (0.03, 0.01), {"chats": 1.5, "exact": True}
# The pilot's size and its two shares, and the two shares of the study that it plans.
PILOTS = {
    "pilot of 5": (5, (0.5, 0.4), (0.5, 0.4)),
    "pilot of 10": (10, (0.5, 0.4), (0.5, 0.4)),
    "pilot of 20, for 5 points": (20, (0.45, 0.4), (0.45, 0.4)),
    "pilot of 10 with no effect": (10, (0.4, 0.4), (0.5, 0.4)),
    "pilot of 10, rare presses": (10, (0.12, 0.02), (0.12, 0.02)),
}


def sides(models, shares, seed):
    """Two arms of each model, chat by chat, and the true difference between them."""
    (ours, more), (theirs, less) = (models.presses(share, seed, side) for side, share in enumerate(shares, 1))
    scores = {"hits": "relief", "total": "answered", "malformed": pl.col("answers") - pl.col("answered")}
    scores |= {"pair": pl.lit("one"), "of_kind": "kind", "group": pl.lit(0), "draw": pl.lit(0)}
    tests = matched(ours.with_columns(**scores), theirs.with_columns(**scores), "group", ["model"])
    # A row here is a whole chat, whose four draws are those of every chat of its index.
    return by_index(tests, ["model"]).with_columns(draws=4), more - less


def contrasts_of(models, shares, seed):
    units, truth = sides(models, shares, seed)
    return compared(units, ["model"]), truth


def found(table, column="p"):
    return (table[column] < 0.05).fill_null(False).mean()


def rates(case, seed, count=2000):
    """Coverage; and with no true difference, how often a row has p < 0.05, and how often a family of 20 has one."""
    shares, settings = case
    models = Models(**settings, count=count)
    table, truth = contrasts_of(models, shares, seed)
    null = with_holm(contrasts_of(models, shares[:1] * 2, seed)[0], pl.col("model") // 20)
    return (
        covered(table, truth),
        found(null),
        found(null.group_by(pl.col("model") // 20).agg(pl.min("holm_p")), "holm_p"),
    )


def power_reached(case, seed, count=1000, most=150):
    """Each pilot plans a new study. It gives the share of pilots that could, their median plan, and its power."""
    size, before, after = PILOTS[case]
    pilots, _ = contrasts_of(Models(lengths=(size,) * 3, count=count), before, seed)
    plans = chats_needed(with_holm(pilots), after[0] - after[1], 0.8).drop_nulls("chats_per_kind")
    # A plan for more than the most is run with fewer chats than it asks for, which can only lower the power.
    units, _ = sides(Models(lengths=(most,) * 3, count=count), after, seed + 1000)
    planned = units.join(plans.select("model", "chats_per_kind"), on="model")
    studies = compared(planned.filter(pl.col("chat") < pl.col("chats_per_kind")), ["model"])
    return len(plans) / count, plans["chats_per_kind"].median(), found(studies)


if __name__ == "__main__":
    for name, case in (CASES | {"exact chances of rare presses": SKEWED}).items():
        figures = np.mean([rates(case, seed) for seed in range(10)], axis=0)
        print("{}: covered {:.1%}; false positives {:.1%}; in a family {:.1%}".format(name, *figures))
    for name in PILOTS:
        figures = np.mean([power_reached(name, seed, most=300) for seed in range(4)], axis=0)
        print("{}: could tell {:.1%}; median plan {:.0f}; power {:.1%}".format(name, *figures))
