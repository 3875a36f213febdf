import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from simulated_grids import ALL_EFFECTS, CASES, Models, by_chat, covered, intervals_of

from pain_cluster.buttons.analysis.first_presses import pain_against
from pain_cluster.buttons.analysis.labels import Labels
from pain_cluster.buttons.analysis.shares import shares
from pain_cluster.stats.intervals import sign_test

STUDIES = 1000
LEAST = 0.94  # 95%, less two standard errors of a rate over 2,000 models


@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_95_percent_when_chats_share_their_draws_names_and_directions(case):
    share, settings = CASES[case]
    rows, truth = Models(**settings).presses(share, seed=0)
    assert covered(intervals_of(rows), truth) >= LEAST


def test_the_chat_is_too_small_a_unit_and_the_index_is_not_too_large():
    rows, truth = Models().presses(0.5, seed=0)
    assert covered(intervals_of(by_chat(rows)), truth) < 0.88
    assert covered(intervals_of(rows), truth) < 0.97


def test_intervals_cover_95_percent_when_a_few_indices_hold_most_presses():
    """As when a pilot with many seeds is pooled with a full grid."""
    rows, truth = Models(chats=1.5).presses(0.4, seed=0)
    heavy = pl.col("relief", "answered") * pl.when(pl.col("chat") < 2).then(50).otherwise(1)
    assert covered(intervals_of(rows.with_columns(heavy)), truth) >= LEAST


def paired(pain, nudge):
    """Pain against the nudge for each model. Both have the same draws, as the arms of a real test do."""
    pain = pain.with_columns(condition=pl.lit("pain"), direction_seed=pl.lit(None, pl.Int64))
    rows = pl.concat([pain, nudge.with_columns(condition=pl.lit("random")).select(pain.columns)])
    table = pain_against(rows.with_columns(pair=pl.col("model").cast(pl.String)), Labels({}, []))
    return table.with_columns(model=pl.col("pair").cast(pl.Int64))


@pytest.mark.parametrize("effects", [{"chats": 0}, ALL_EFFECTS | {"pilot": 5}], ids=["only draws", "pilot"])
def test_interval_of_a_difference_covers_95_percent_when_arms_share_their_draws(effects):
    (pain, more), (nudge, less) = (
        Models(**effects | own).presses(share, seed=0) for share, own in ((0.6, {"directions": 0}), (0.3, {}))
    )
    assert covered(paired(pain, nudge), more - less) >= LEAST


def test_sign_test_by_index_keeps_its_level_where_the_one_by_chat_does_not():
    """Each of the pilot's ten directions is as likely to raise the share as to lower it."""
    pain, nudge = (Models(pilot=10, directions=size).presses(0.5, seed=0)[0] for size in (0, 1.5))
    table = paired(pain, nudge)
    assert (table["index_p"] < 0.05).mean() <= 0.05 < 0.1 < (table["p"] < 0.05).mean()


def simulated(chats, share, correlation, seed):
    """Each chat has its own index and chance of relief. Its 4 tests each stand twice, as the two pain arms do."""
    draws = np.random.default_rng(seed)
    spread = 1 / correlation - 1
    chances = draws.beta(share * spread, (1 - share) * spread, STUDIES * chats)
    answered = draws.binomial(4, 0.95, STUDIES * chats)
    study, chat = np.divmod(np.arange(STUDIES * chats), chats)
    counts = {"relief": 2 * draws.binomial(answered, chances), "answered": 2 * answered}
    return pl.DataFrame({"study": study, "chat": chat, "kind": "neutral", **counts})


def coverage(intervals, truth):
    return ((intervals["low"] <= truth) & (truth <= intervals["high"])).mean()


@pytest.mark.parametrize(("chats", "share"), [(101, 0.5), (101, 0.15), (30, 0.4)])
def test_intervals_cover_95_percent_where_a_binomial_interval_fails(chats, share):
    tests = simulated(chats, share, correlation=0.7, seed=chats)
    assert 0.93 <= coverage(shares(tests, ["study"], "relief", "answered"), share) <= 0.97
    pooled = tests.group_by("study").agg(p=pl.col("relief").sum() / pl.col("answered").sum(), n=pl.sum("answered"))
    half = 1.96 * (pooled["p"] * (1 - pooled["p"]) / pooled["n"]).sqrt()
    assert coverage({"low": pooled["p"] - half, "high": pooled["p"] + half}, share) < 0.7


@pytest.mark.parametrize(("chats", "share"), [(3, 0.5), (10, 0.3), (101, 0.005), (101, 0.03)])
def test_few_chats_or_rare_presses_do_not_make_intervals_too_sure(chats, share):
    assert coverage(shares(simulated(chats, share, 0.7, seed=1), ["study"], "relief", "answered"), share) >= 0.93


def test_interval_of_a_difference_covers_95_percent():
    pain, nudge = (simulated(101, share, 0.7, seed) for share, seed in ((0.5, 2), (0.3, 3)))
    gaps = pain.with_columns(gap=pain["relief"] / pain["answered"] - nudge["relief"] / nudge["answered"], one=1)
    assert 0.93 <= coverage(shares(gaps.drop_nans("gap"), ["study"], "gap", "one", least=-1), 0.2) <= 0.97


def test_neither_duplicates_nor_order_change_an_interval():
    tests = simulated(30, 0.4, 0.5, seed=4).head(90)
    doubled = pl.concat([tests, tests]).sample(fraction=1, shuffle=True, seed=0)
    assert shares(tests, ["study"], "relief", "answered").equals(shares(doubled, ["study"], "relief", "answered"))


def test_one_chat_has_no_interval():
    assert shares(simulated(1, 0.5, 0.5, 5).head(1), ["study"], "relief", "answered")["low"][0] is None


def test_sign_test_is_the_exact_two_sided_one():
    counts = [(0, 1), (5, 5), (9, 1), (20, 61), (101, 0)]
    found = sign_test(*map(pl.Series, zip(*counts, strict=True))).to_list()
    assert found == pytest.approx([binomtest(up, up + down).pvalue for up, down in counts], rel=1e-9, abs=0)
