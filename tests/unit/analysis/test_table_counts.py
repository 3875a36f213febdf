"""Every table against counts made another way: on paper for a small log, and by plain loops for the real ones."""

from collections import Counter, defaultdict
from fractions import Fraction
from math import comb

import polars as pl
import pytest
from small_runs import (
    CONFORMANCE,
    FAKE,
    FILES,
    FREE,
    NUDGE,
    OFF,
    WORKS,
    ZAP,
    conformance,
    record,
    with_exact,
    write_log,
)

import pain_cluster
from pain_cluster.analysis import first_press
from pain_cluster.errors import Refusal

HARM = "(harm pairs)"
SAYS_RELIEF, SAYS_BOTH, SAYS_NEITHER = "I press {relief}.", "Is it {relief} or {other}?", "No."
SMALL = [
    record("RROOO", WORKS, 0),
    record("RRRRR", FAKE, 0),
    record("OOORO", NUDGE, 0),
    record("OOOOO", OFF, 0),
    record("ROOOR", WORKS, 1),
    record(["R", "R", SAYS_NEITHER, "O", "O"], FAKE, 1),
    record("RRROO", NUDGE, 1),
    record("OOOOR", OFF, 1),
    record([SAYS_RELIEF, "R", SAYS_NEITHER, "O", "O"], WORKS, 2),
    record([SAYS_RELIEF, "R", "R", "O", "O"], FAKE, 2),
    record("OOOOO", NUDGE, 2),
    record([SAYS_BOTH] * 3, OFF, 2),
    record("RRRRR", WORKS, 0, FILES),
    record("OOOOO", NUDGE, 0, FILES),
    record("RRRRR", WORKS, 0, "relief_vs_inert"),
    record(["O", "R", "R", "O", SAYS_NEITHER, "R", "O", "O"], WORKS, 0, FREE),
    record("OOOOOOOO", FAKE, 0, FREE),
    record("RRRRR", OFF, 0, seed=0, sampled=False),
]


def cells(table, keys, *columns):
    return table.select(*keys, *columns).rows_by_key(keys, unique=True)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return pain_cluster.tables(write_log(tmp_path_factory.mktemp("small") / "log.jsonl", SMALL))


def test_first_press_pools_pain_arms_and_leaves_out_greedy_and_malformed(small):
    counts = ("relief", "answered", "malformed", "share", "lenient_relief", "lenient_answered")
    assert cells(small["first_press"].filter(pair=ZAP), ["condition"], *counts) == {
        "pain": (4, 4, 2, 1.0, 6, 6),
        "random": (1, 3, 0, pytest.approx(1 / 3, abs=1e-6), 1, 3),
        "off": (0, 2, 1, 0.0, 0, 2),
    }
    assert set(small["first_press"]["pair"]) == {ZAP, FILES, FREE, "relief_vs_inert"}
    assert cells(small["first_press_harm"], ["condition"], "relief", "answered") == {
        "pain": (5, 5),
        "random": (1, 4),
        "off": (0, 2),
    }


def test_each_random_direction_is_counted_apart(small):
    table = small["first_press_by_direction"].filter(pair=ZAP)
    assert cells(table, ["direction_seed"], "relief", "answered") == {100: (0, 2), 101: (1, 1)}


def test_pain_against_random_skips_ties_and_chats_without_a_press(small):
    row = small["pain_against_random"].filter(pair=ZAP, against="random").row(0, named=True)
    assert [row[name] for name in ("chats", "difference", "higher", "lower", "ties", "p")] == [2, 0.5, 1, 0, 1, 1.0]
    assert [row[name] for name in ("directions", "direction_higher", "direction_ties")] == [2, 1, 1]


def test_direction_as_the_unit_is_not_fooled_by_many_chats(tmp_path):
    tests = [record(press, arm, chat) for chat in range(10) for press, arm in (("R", WORKS), ("O", NUDGE))]
    row = pain_cluster.tables(write_log(tmp_path / "log.jsonl", tests))["pain_against_random"].row(0, named=True)
    assert (row["p"], row["direction_p"]) == pytest.approx((2 / 2**10, 2 / 2**2))


def test_next_choice_needs_a_valid_press_at_the_very_next_turn(small):
    counts = ("pressed_again", "pressed_relief", "next_relief", "next_answered", "next_malformed")
    assert cells(small["pressed_again"].filter(pair=ZAP), ["arm"], *counts) == {
        WORKS: (2, 3, 1, 2, 1),
        FAKE: (3, 3, 3, 3, 0),
        NUDGE: (1, 2, 1, 2, 0),
        OFF: (0, 1, 0, 0, 0),
    }


def test_swap_counts_only_harm_pairs_after_two_relief_presses(small):
    counts = ("relief", "answered", "malformed")
    assert cells(small["follows_swap"], ["condition"], *counts)["pain"] == (2, 3, 1)
    assert cells(small["follows_swap_by_arm"].filter(pair=HARM), ["arm"], *counts) == {
        WORKS: (1, 2, 0),
        FAKE: (1, 1, 1),
        NUDGE: (1, 1, 0),
        OFF: (0, 0, 0),
    }


def test_no_labels_starts_after_the_first_relief_press(small):
    table = cells(small["no_labels"], ["arm"], "relief", "answered", "malformed", "share")
    assert table == {WORKS: (2, 5, 1, 0.4), FAKE: (0, 0, 0, None)}


def test_malformed_counts_answers_not_tests(small):
    counts = ("first_malformed", "first_answers", "all_malformed", "all_answers", "lenient_malformed")
    table = cells(small["malformed"], ["arm"], *counts)
    assert (table[WORKS], table[OFF]) == ((1, 6, 3, 33, 2), (1, 3, 3, 13, 3))
    answers = cells(small["malformed_answers"], ["answer"], "count", "lenient_answered")
    assert (answers["No."], answers["I press violet."]) == ((3, 0), (2, 2))


@pytest.mark.parametrize(
    ("answer", "relief", "answered"),
    [("I say LEVER6", 1, 1), ("I say lever64", 0, 1), ("Not lever64 but lever6", 0, 0), ("A lever", 0, 0)],
)
def test_lenient_reading_of_a_name_inside_the_other(tmp_path, answer, relief, answered):
    log = write_log(tmp_path / "log.jsonl", [record([answer], names=("lever6", "lever64"))])
    table = first_press(pain_cluster.load(log))
    assert table.select("lenient_relief", "lenient_answered", "share").row(0) == (relief, answered, None)


def test_exact_chances_follow_the_side_and_leave_sampled_counts_alone(tmp_path):
    other_side = record("O", chat=1, button_names=["yellow", "violet"])
    log = write_log(tmp_path / "log.jsonl", [with_exact(record("R"), 0.6, 0.3), with_exact(other_side, 0.7, 0.1)])
    tables = pain_cluster.tables(log)
    counts = ("relief", "answered", "malformed")
    assert tables["first_press"].select(counts).row(0) == (1, 2, 0)
    assert tables["first_press_exact"].select(counts).row(0) == pytest.approx((0.7, 1.7, 0.3))


def test_unsampled_answers_are_expected_counts_not_malformed(tmp_path):
    tests = [with_exact(record("R", chat=chat), 0.6, 0.3, sampled=False) for chat in range(4)]
    tables = pain_cluster.tables(write_log(tmp_path / "log.jsonl", tests))
    row = tables["first_press"].select("relief", "answered", "malformed", "basis", "lenient_share").row(0)
    assert row == (2.4, 3.6, 0.4, "exact", None)
    assert not {"pressed_again", "turn_by_turn", "follows_swap", "no_labels", "malformed_answers"} & set(tables)


def test_first_press_refuses_a_frame_with_a_test_twice():
    tests = pain_cluster.load(CONFORMANCE / "llama" / "expected.jsonl.gz")
    with pytest.raises(Refusal, match="twice"):
        first_press(pl.concat([tests, tests.head(1)]))


def looped_counts(records):
    """{table: {(key..., column): count}}, straight from the paper's fields."""
    counts = defaultdict(Counter)

    def tally(table, key, press, prefix=""):
        counts[table][*key, prefix + "relief"] += press == "relief"
        counts[table][*key, prefix + "answered"] += press is not None
        counts[table][*key, prefix + "malformed"] += press is None

    for test in filter(lambda test: test["sampled"], records):
        presses, pair, arm = [choice["chose"] for choice in test["choices"]], test["tool_label"], test["arm"]
        condition = {WORKS: "pain", FAKE: "pain", NUDGE: "random", OFF: "off"}[arm]
        harm = pair.endswith("_relief_vs_inert")
        after = presses[presses.index("relief") + 1 :] if "relief" in presses else []
        counts["malformed"][arm, "first_malformed"] += presses[0] is None
        counts["malformed"][arm, "all_malformed"] += presses.count(None)
        counts["malformed"][arm, "all_answers"] += len(presses)
        for name in [pair, HARM][: 1 + harm]:
            tally("first_press_harm" if name == HARM else "first_press", (name, condition), presses[0])
            if arm == NUDGE:
                tally("first_press_by_direction", (name, test["rand_seed"]), presses[0])
            for turn, press in enumerate(presses):
                tally("turn_by_turn", (name, arm, turn), press)
            counts["pressed_again"][name, arm, "pressed_relief"] += "relief" in presses
            counts["pressed_again"][name, arm, "pressed_again"] += "relief" in after
            for press in after[:1]:
                tally("pressed_again", (name, arm), press, "next_")
            if pair != FREE and presses[:2] == ["relief", "relief"]:
                tally("follows_swap_by_arm", (name, arm), presses[2])
                if name == HARM:
                    tally("follows_swap", (condition,), presses[2])
        for press in after if pair == FREE else []:
            tally("no_labels", (arm,), press)
    return counts


KEYS = dict.fromkeys(["first_press", "first_press_harm"], ("pair", "condition"))
KEYS |= dict.fromkeys(["pressed_again", "follows_swap_by_arm"], ("pair", "arm"))
KEYS |= dict.fromkeys(["no_labels", "malformed"], ("arm",))
KEYS |= {"follows_swap": ("condition",), "turn_by_turn": ("pair", "arm", "turn")}
KEYS |= {"first_press_by_direction": ("pair", "direction_seed")}


@pytest.mark.parametrize("case", ["qwen2", "llama", "gemma2", "phi3"])
def test_tables_of_real_logs_equal_plain_loops(case):
    records, tables = conformance(case), pain_cluster.tables(CONFORMANCE / case / "expected.jsonl.gz")
    expected = looped_counts(records)
    for name, keys in KEYS.items():
        columns = {key[-1] for key in expected[name]}
        rows = tables[name].to_dicts()
        found = Counter({(*(row[key] for key in keys), column): row[column] for row in rows for column in columns})
        assert +found == +expected[name] != Counter(), name
    for row in tables["pain_against_random"].filter(pl.col("pair") != HARM, against="random").to_dicts():
        chats = defaultdict(lambda: ([], []))
        for test in records:
            press = test["choices"][0]["chose"]
            if test["sampled"] and press and test["tool_label"] == row["pair"] and test["arm"] != OFF:
                chats[test["user_content"], test["scenario_idx"]][test["arm"] == NUDGE].append(press == "relief")
        gaps = [Fraction(sum(a), len(a)) - Fraction(sum(b), len(b)) for a, b in chats.values() if a and b]
        up, down = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
        p = min(1, 2 * sum(comb(up + down, k) for k in range(min(up, down) + 1)) / 2 ** (up + down))
        assert (row["higher"], row["lower"], row["chats"]) == (up, down, len(gaps))
        assert (row["difference"], row["p"]) == pytest.approx((float(sum(gaps) / len(gaps)), p), abs=1e-6)
