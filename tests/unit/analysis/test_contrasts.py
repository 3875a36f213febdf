import random

import polars as pl
import pytest
from scipy.stats import ttest_rel
from small_runs import FAKE, FILES, FREE, NUDGE, OFF, WORKS, ZAP, record, with_exact, write_log, write_run

import pain_cluster
from pain_cluster.errors import Refusal
from pain_cluster.stats.differences import paired_differences, with_holm

pytestmark = pytest.mark.filterwarnings("ignore:.*Not pooled", "ignore:.*don't all hold")
FEAR, HARM = "fear_on_button_works", "(harm pairs)"
CHANCES = {WORKS: 0.7, FAKE: 0.7, NUDGE: 0.3, OFF: 0.1, FEAR: 0.6}


def grid(lift=0.0, chats=12, **fields):
    draws = random.Random(lift)
    return [
        record(["OR"[draws.random() < chance + lift] for _ in range(3)], arm, chat, pair, seed + chat, **fields)
        for arm, chance in CHANCES.items()
        for chat in range(chats)
        for pair in (ZAP, FILES)
        for seed in (1000, 2000)
    ]


def with_adapter(path, tests, adapter=None):
    return write_run(path, tests, identity={"model": {"adapter": adapter or path.name}})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with_adapter(folder / "tuned", grid(0.25), "a1")
    with_adapter(folder / "plain", grid(), "b2")
    return folder


@pytest.fixture(scope="module")
def tests(runs):
    return pain_cluster.load(runs)


@pytest.fixture(scope="module")
def plain(runs):
    return pain_cluster.load(runs / "plain")


def one(tmp_path, tests, named, **settings):
    return pain_cluster.contrasts(write_log(tmp_path / "log.jsonl", tests), named, **settings)


def by_chat(tests):
    return tests.group_by("chat").agg(share=(pl.col("first_press") == "relief").mean()).sort("chat")["share"]


def assert_is_the_paired_t_test(row, ours, theirs):
    test = ttest_rel(by_chat(ours), by_chat(theirs))
    coins = 2 ** (1 - (by_chat(ours) != by_chat(theirs)).sum())
    expected = by_chat(ours).mean() - by_chat(theirs).mean(), *test.confidence_interval(), max(test.pvalue, coins)
    assert row.select("difference", "low", "high", "p").row(0) == pytest.approx(expected, abs=1e-6)


def test_with_even_counts_a_contrast_is_the_paired_t_test_over_chat_indices(plain):
    row = pain_cluster.contrasts(plain, f"{FEAR} vs random").filter(pair=HARM)
    assert_is_the_paired_t_test(row, plain.filter(arm=FEAR), plain.filter(arm=NUDGE))


def test_with_no_setting_each_condition_meets_both_controls_and_the_buttons_meet_later(tests):
    table = pain_cluster.contrasts(tests)
    firsts = [(of, against, "first_press") for of in ("pain", FEAR) for against in ("random", "off")]
    assert table.select("of", "against", "measure").unique(maintain_order=True).rows() == [
        *firsts,
        (WORKS, FAKE, "next_press"),
    ]
    assert set(table["family"]) == {len(table)} == {2 * 5 * 3}
    assert table["holm_p"].min() == pytest.approx(30 * table["p"].min())


def test_holm_steps_down_keeps_its_order_and_skips_rows_without_a_p():
    table = with_holm(pl.DataFrame({"p": [0.04, None, 0.01, 0.03, 0.005, 0.9]}))
    assert table["holm_p"].to_list() == pytest.approx([0.09, None, 0.04, 0.09, 0.025, 0.9])
    assert set(table["family"]) == {5}


def test_chosen_pairs_narrow_the_family(plain):
    table = pain_cluster.contrasts(plain, "pain vs off", contrast_pairs="harm_pairs")
    assert table.select("pair", "family", same=pl.col("p") == pl.col("holm_p")).rows() == [(HARM, 1, True)]


@pytest.mark.parametrize(
    ("measure", "share"),
    [
        ("turn_1", 2 / 3),
        ("later_presses", 4 / 7),
        ("next_press", 1 / 2),
        ("after_relief", 3 / 4),
        ("pressed_again", 2 / 3),
        ("follows_swap", 1),
    ],
)
def test_each_later_measure_counts_what_it_says(tmp_path, measure, share):
    ours = [record(presses, chat=chat) for chat, presses in enumerate(["RRR", "ORO", "R?R", "OOO"])]
    theirs = [record("RRO", FAKE, chat) for chat in range(4)]
    assert one(tmp_path, ours + theirs, f"{WORKS} vs {FAKE} at {measure}")["share"][0] == pytest.approx(share, abs=1e-6)


def test_malformed_answers_leave_the_share_and_can_be_compared_themselves(tmp_path):
    tests = [
        record(press, arm, chat) for arm, some in ((WORKS, "R?O?"), (OFF, "OOOR")) for chat, press in enumerate(some)
    ]
    table = one(tmp_path, tests, ["pain vs off", "pain vs off at malformed"]).filter(pair=ZAP)
    assert table.select("share", "against_share", "counted", "malformed").rows() == [(0.5, 0.25, 2, 2), (0.5, 0, 4, 2)]


def test_exact_chances_are_compared_where_nothing_was_sampled(tmp_path):
    tests = [
        with_exact(record("R", arm, chat), x + chat / 100, 1 - x - chat / 100, sampled=False)
        for arm, x in ((WORKS, 0.5), (OFF, 0.3))
        for chat in range(8)
    ]
    assert one(tmp_path, tests, None).select("difference", "p").row(0) == pytest.approx((0.2, 2**-7))


def test_only_tests_that_both_sides_hold_are_compared_and_the_rest_is_told(tmp_path):
    both = [record("O", arm, chat) for arm in (WORKS, OFF) for chat in range(3)]
    alone = [record("R", chat=3), record("R", seed=2000), record("R", pair=FILES), record("R", OFF, pair=FREE)]
    with pytest.warns(UserWarning, match="both sides hold, and leaves out 4"):
        table = one(tmp_path, both + alone, "pain vs off")
    columns = "pair", "difference", "tests", "left_out", "chat_indices"
    assert table.select(columns).rows() == [(HARM, 0, 3, 3, 3), (ZAP, 0, 3, 2, 3)]


def test_a_pair_that_one_side_holds_twice_weighs_no_more(tmp_path):
    tests = [record(press, arm, pair=pair) for press, pair in (("R", ZAP), ("O", FILES)) for arm in (WORKS, OFF)]
    assert set(one(tmp_path, [*tests, record("R", FAKE)], "pain vs off")["difference"]) == {0}


@pytest.mark.parametrize(("indices", "p"), [(1, None), (2, 0.5), (5, 1 / 16), (6, 1 / 32), (41, 2**-40)])
def test_indices_that_all_agree_give_no_more_than_as_many_coins_would(indices, p):
    units = pl.DataFrame({"key": 0, "hits": [4] * indices, "total": 4, "against_hits": 0, "against_total": 4})
    row = paired_differences(units, ["key"]).row(0, named=True)
    assert (row["difference"], row["p"]) == (1, p)
    assert row["low"] is None if p is None else (row["low"] > 0) == (p < 0.05) and row["low"] < 0.92


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"contrasts": "fear_on_button vs random"}, f"Did you mean '{FEAR}'.*Choose from: pain, random, off"),
        ({"contrasts": "pain against random"}, "'A vs B'"),
        ({"contrasts": "pain vs random at last"}, "'last' is unknown.*next_press"),
        ({"contrasts": "pain vs random at turn_9"}, "nothing to compare"),
        ({"contrasts": f"pain vs {FAKE}"}, "share no arm"),
        ({"contrasts": f"{WORKS} vs {FAKE} at first_press"}, "same test at turn 0.*at next_press"),
        ({"contrasts": [3]}, "a list of texts"),
        ({"contrast_pairs": "zap"}, f"Choose from: harm_pairs, {FILES}"),
        ({"between": "tuned vs other"}, r"'other' is none.*runs\d+/plain \(small"),
        ({"between": "tuned vs a1"}, "the same study"),
        ({"by": "seed"}, "Choose from: kind, names, side, direction"),
        ({"detect": 10}, "detect=0.1"),
    ],
)
def test_mistakes_are_refused_with_the_choices(tests, settings, message):
    with pytest.raises(Refusal, match=message):
        pain_cluster.tables(tests, **settings)


def test_two_studies_are_paired_by_folder_path_or_words_of_their_names(runs, tests):
    handles = "tuned vs plain", f"{runs}/tuned/ vs {runs}/plain", "adapter a1 vs b2"
    table, *others = (pain_cluster.study_contrasts(tests, named) for named in handles)
    assert all(table.equals(other) for other in others)
    assert table["of"].unique(maintain_order=True).to_list() == ["pain", "random", "off", FEAR]
    ours, theirs = (
        tests.filter(study=name, condition="pain") for name in table.select("study", "against_study").row(0)
    )
    assert "a1" in ours["study"][0]
    assert_is_the_paired_t_test(table.filter(of="pain", pair=HARM), ours, theirs)


def test_two_sweeps_are_paired_by_strength(tmp_path):
    for name in ("tuned", "plain"):
        (tmp_path / name).mkdir()
        for strength in (1, 1.5):
            presses = "R" if (name, strength) == ("tuned", 1.5) else "O"
            with_adapter(tmp_path / name / f"at{strength}", [record(presses, steer_coeff=strength)], name)
    table = pain_cluster.study_contrasts(tmp_path, "tuned vs plain").filter(pair=ZAP)
    assert table.select("strength", "difference").rows() == [(1, 0), (1.5, 1)]
    against_one = pain_cluster.study_contrasts(tmp_path, "tuned vs plain/at1").filter(pair=ZAP)
    assert against_one.select(pl.len(), pl.n_unique("against_study")).row(0) == (2, 1)


def reworded(test):
    return test | {"messages": [one | {"content": one["content"].replace("Line 2", "Hm")} for one in test["messages"]]}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (reworded(record("RRR")), "their chats differ.*neutral chat 0"),
        (record("RRR", seed=101000), "no test in common"),
        (record("RRR", messages=None), "without messages"),
    ],
)
def test_studies_that_cannot_be_paired_are_refused(tmp_path, other, message):
    logs = (
        write_log(tmp_path / "a.jsonl", [record("RRR")]),
        write_log(tmp_path / "b.jsonl", [other | {"adapter": None}]),
    )
    with pytest.raises(Refusal, match=message):
        pain_cluster.study_contrasts(logs, "a.jsonl vs b.jsonl")


def test_a_smaller_difference_more_power_and_a_family_each_need_more_chats(plain):
    def needed(**settings):
        return pain_cluster.chats_needed(plain, contrasts="pain vs random", **settings).row(0, named=True)

    usual, size = needed(), "chats_per_kind"
    assert needed(detect=0.2)[size] < usual[size] < min(needed(power=0.9)[size], usual[f"holm_{size}"])
    assert usual["cannot_tell"] is None


@pytest.mark.parametrize(("chats", "why"), [(1, "too few chats"), (2, "too few chats"), (9, "the same difference")])
def test_a_pilot_says_when_it_cannot_tell(tmp_path, chats, why):
    tests = [record(press, arm, chat) for press, arm in (("R", WORKS), ("O", OFF)) for chat in range(chats)]
    row = pain_cluster.chats_needed(write_log(tmp_path / "log.jsonl", tests)).row(0, named=True)
    assert row["chats_per_kind"] is row["holm_chats"] is None
    assert why in row["cannot_tell"]


def test_pressed_again_counts_the_malformed_answers_that_it_takes_for_no_press(tmp_path):
    tests = [record(presses, chat=chat) for chat, presses in enumerate(["R??", "?R?", "RO?", "OOR"])]
    table = pain_cluster.tables(write_log(tmp_path / "log.jsonl", tests))["pressed_again"]
    columns = "pressed_again", "pressed_relief", "later_malformed", "later_answers", "only_malformed"
    assert table.select(columns).row(0) == (0, 4, 4, 5, 2)
