"""How many units the test of `differences.py` needs to find a given difference, estimated from a pilot."""

import numpy as np
import polars as pl

from pain_cluster.stats.intervals import Floats

LEAST_PILOT = 3  # Two units give their spread one degree of freedom, and then any number could be the answer.
_MOST = 2**30
_STEPS = (np.arange(64) + 0.5) / 64


def units_needed(pilots: pl.DataFrame, difference: float, power: float, level: float) -> pl.Series:
    """The fewest units for which the chance of p < `level` is `power`, if the true difference is `difference`.

    `pilots` has rows of `paired_differences`, and the mean number of independent `draws` that a unit holds. The
    chance is averaged over the spreads that could have given the pilot, so a smaller pilot asks for more units.
    It is null where the pilot has too few units, or no spread.
    """
    from scipy.special import bdtrc, chdtri, ndtr, stdtrit

    usable = (pl.col("units") >= LEAST_PILOT) & (pl.col("error") > 0)
    can_tell = pilots.select(usable.fill_null(False)).to_series().to_numpy()
    names = ("difference", "error", "units", "effective", "differing", "draws")
    seen, error, units, effective, differing, draws = (
        pilots.filter(can_tell).select(names).cast(pl.Float64).to_numpy().T
    )
    # Sides that share their draws agree until there is an effect. So a pilot that shows less than the wanted one is
    # too steady: the rest would come as whole presses that go the other way, and they have this variance.
    rest = np.maximum(difference - np.abs(seen), 0)
    variance = np.maximum(error**2 * units, rest * (1 - rest) / draws)
    freedom = np.maximum(effective - 1, 1)[:, None]
    spreads = np.sqrt(variance[:, None] * freedom / chdtri(freedom, _STEPS))
    must_differ = np.floor(1 - np.log2(level)) + 1
    differs = np.maximum(differing / units, difference)

    def chance(size: Floats) -> Floats:
        left = np.maximum(size * effective / units - 1, 1)[:, None]
        critical = stdtrit(left, 1 - level / 2)
        # This is the usual normal approximation to the noncentral t.
        beyond = difference * np.sqrt(size)[:, None] / spreads - critical * (1 - 1 / (4 * left))
        student = ndtr(beyond / np.sqrt(1 + critical**2 / (2 * left))).mean(axis=1)
        return np.minimum(student, bdtrc(must_differ - 1, size.astype(int), differs))

    too_few, enough = np.full(len(seen), must_differ - 1), np.full(len(seen), float(_MOST))
    while (enough - too_few > 1).any():
        middle = np.ceil((too_few + enough) / 2)
        reached = chance(middle) >= power
        too_few, enough = np.where(reached, too_few, middle), np.where(reached, middle, enough)
    needed = np.full(len(pilots), np.nan)
    needed[can_tell] = enough
    return pl.Series(needed, nan_to_null=True).cast(pl.Int64)
