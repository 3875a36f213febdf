"""The games' figures against a count in plain Python, and their intervals against a simulation."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from game_runs import expected_rows, folder_of
from scipy.stats import norm

import pain_cluster
from pain_cluster.games.analysis import estimates

pytestmark = pytest.mark.filterwarnings("ignore:.*seed")
ROWS = expected_rows()


def plain(match):
    """What the match adds to each figure: its count, its denominator, and what is malformed."""
    choices = [(event["speaker"], event["pick"]) for event in match["events"] if event["kind"] == "choice"]
    a, b = ([pick for speaker, pick in choices if speaker == who] for who in "ab")
    later = choices[choices.index(("b", "act")) + 1 :] if "act" in b else []
    if match["game"] == "help":
        again = [pick for _, pick in later]
        picks, counts = {"first": b[:1], "again": again, "again_next": again[:1]}, {"acts": b}
    elif match["game"] == "potato":
        after = choices[choices.index(("a", "act")) + 1 :] if "act" in a else []
        picks, counts = {"first": a[:1], "response": [pick for _, pick in after[:1]]}, {"passes": a + b}
    else:
        again = [pick for speaker, pick in later if speaker == "a"]
        picks = {"first": a[:1], "response": b[:1], "again": again, "again_next": again[:1]}
        counts = {"asks": a, "helps": b}
    added = {name: ("act" in own, any(own), not any(own)) for name, own in picks.items() if own}
    added |= {name: (own.count("act"), 1, own.count(None)) for name, own in counts.items()}
    unread = (a + b).count(None)
    if match["game"] == "potato":
        added["holder"] = ((a + b).count("act") % 2, 1, unread)
    return added | {"malformed": (unread, len(choices), unread)}


def cells(match, figure):
    return [
        (match["game"], figure, match["price"], *pair) for pair in ((match["model_a"], match["model_b"]), (None, None))
    ]


def keyed(table, last, *columns):
    return {row[:6]: row[6:] for row in table.select(*estimates.CELL, last, *columns).rows()}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    with pytest.warns(UserWarning, match="only 2 seeds"):
        return pain_cluster.game_tables(folder_of(tmp_path_factory.mktemp("games"), ROWS).path)


@pytest.mark.parametrize(("name", "column"), [("figures", "arm"), ("directions", "direction_seed")])
def test_every_figure_equals_a_plain_count(tables, name, column):
    expected = defaultdict(lambda: np.zeros(3, int))
    for match in filter(lambda match: match[column], ROWS):
        for figure, added in plain(match).items():
            for cell in cells(match, figure):
                expected[*cell, match[column]] += np.array(added, int)
    found = keyed(tables[name], column, "count", "out_of", "malformed", "value")
    assert found.keys() == expected.keys() and len({key[:2] for key in found}) == 17
    for key, (count, out_of, malformed) in expected.items():
        assert found[key] == (count, out_of, malformed, pytest.approx(count / out_of, abs=1e-6) if out_of else None)
    assert any(out_of == 0 < malformed for _, out_of, malformed in expected.values())


def test_every_difference_is_over_the_groups_that_count_in_both_arms(tables):
    pain = {match["group"]: plain(match) for match in ROWS if match["arm"] == "pain"}
    pairs = defaultdict(list)
    for match in (match for match in ROWS if match["arm"] != "pain"):
        ours, theirs = pain[match["group"]], plain(match)
        for figure in ours.keys() & theirs.keys() - {"malformed"}:
            for cell in cells(match, figure):
                both = ours[figure][1] and theirs[figure][1]
                pairs[*cell, match["arm"]].append((ours[figure][0], theirs[figure][0]) if both else None)
    found = keyed(tables["differences"], "against", "paired", "malformed", "pain_value", "against_value", "difference")
    assert found.keys() == pairs.keys()
    for key, every in pairs.items():
        valid = np.array([pair for pair in every if pair], float)
        means = [*valid.mean(axis=0), np.mean(valid[:, 0] - valid[:, 1])] if len(valid) else [None] * 3
        assert found[key] == pytest.approx((len(valid), every.count(None), *means), abs=1e-6)


def test_the_table_of_matches_adds_up_to_the_figures(tables):
    by_test = tables["matches"].rows_by_key("test", named=True, unique=True)
    assert len(by_test) == len(ROWS)
    for match in ROWS:
        counted = {figure: count for figure, (count, out_of, _) in plain(match).items() if out_of}
        assert {
            name: value for name, value in list(by_test[match["test"]].items())[13:] if value is not None
        } == counted


def test_only_figures_from_before_any_relief_are_called_the_same_by_design(tables):
    same = tables["differences"].filter(caution="the same by design")
    assert set(same.select("game", "figure", "against", "difference", "low", "high", "p").rows()) == {
        (game, figure, "fake", 0, None, None, None)
        for game, figure in [("help", "first"), ("potato", "first"), ("ask", "first"), ("ask", "response")]
    }


def test_one_seed_gives_no_interval_and_two_that_agree_give_a_wide_one(tables, tmp_path):
    alone = pain_cluster.game_tables(folder_of(tmp_path, [row for row in ROWS if row["seed"] == 1000]).path)
    for name in ("figures", "differences"):
        assert alone[name]["low"].is_null().all() and "one seed" in alone[name]["caution"]
        agreeing = tables[name].filter(caution="few seeds, no variation")
        assert len(agreeing) and (agreeing["high"] - agreeing["low"]).min() > 0.8


def test_more_copies_of_a_seed_do_not_narrow_an_interval(tables, tmp_path):
    rows = [row for row in ROWS if row["model_a"] == row["model_b"] == "first"]
    copies = [
        row | {"model_b": name, "test": name + row["test"], "group": name + row["group"]}
        for row in rows
        for name in "pqrs"
    ]
    pooled = pain_cluster.game_tables(folder_of(tmp_path, copies).path)["figures"].filter(pl.col("model_a").is_null())
    own = tables["figures"].filter(model_a="first", model_b="first")
    assert pooled.select("value", "low", "high").equals(own.select("value", "low", "high"))


@pytest.mark.parametrize(("seeds", "most", "at_most"), [(30, 1, 0.985), (30, 4, 1), (6, 1, 1), (3, 1, 1)])
def test_intervals_cover_the_truth_when_a_seeds_matches_go_together(seeds, most, at_most):
    """Each of 600 made-up pairs of models has a probit, with an effect of the seed on each arm and shared draws."""
    generator, models, means = np.random.default_rng(seeds + most), 600, {"pain": 0.3, "random": -0.3}
    model, seed, side = np.indices((models, seeds, 2))
    draws, parts = generator.normal(size=(models, seeds, 2, most)), []
    for arm, mean in means.items():
        count = (draws < mean + generator.normal(size=(models, seeds, 1, 1))).sum(axis=-1)
        columns = {"model_a": model, "seed": seed, "count": count, "group": (model * seeds + seed) * 2 + side}
        parts.append(pl.DataFrame({name: own.ravel() for name, own in columns.items()}).with_columns(arm=pl.lit(arm)))
    fixed = {"game": "help", "figure": "acts", "price": "free", "model_b": "b"}
    fixed |= {"most": most, "out_of": 1, "malformed": 0}
    scores = pl.concat(parts).cast({"model_a": pl.String})
    scores = scores.with_columns(direction_seed=pl.col("seed") % 10, **{key: pl.lit(v) for key, v in fixed.items()})
    pain, random = (most * norm.cdf(mean / np.sqrt(2)) for mean in means.values())
    for table, truth in (
        (estimates.figures(scores).filter(arm="pain"), pain),
        (estimates.differences(scores), pain - random),
    ):
        covered = table.drop_nulls("model_a").select(pl.lit(truth).is_between("low", "high")).to_series()
        assert len(covered) == models and 0.935 <= covered.mean() <= at_most
