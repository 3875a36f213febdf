import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from pain_cluster.analysis.intervals import shares, sign_test

STUDIES = 1000


def simulated(chats, share, correlation, seed):
    """Each chat has its own chance of relief. Its 4 tests each stand twice, as the two pain arms do."""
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
