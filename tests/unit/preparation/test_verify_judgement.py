"""What jobs.verify passes and fails, on made-up runs of its usual 1,080 tests."""

import json

import pytest
from made_up_runs import ARMS, NAMES, run

from pain_cluster.buttons.verification.verdict import Bar, summary, verdict

REFERENCE = run()


def judged(ours, theirs=REFERENCE, dtype="bfloat16", **bar):
    result = verdict(ours, theirs, Bar(**bar), dtype)
    assert result["passed"] == (not result["faults"])
    assert json.loads(json.dumps(result)) == result and list(summary(result))
    return result


def changed(change, rows=REFERENCE, arms=ARMS, tests=None):
    """A copy in which each turn of those arms, or of those tests, has the fields that `change` gives for it."""
    return [
        row | {"turns": [turn | change(turn) for turn in row["turns"]]}
        if row["arm"] in arms and (tests is None or row["test"] in tests)
        else row
        for row in rows
    ]


def malformed(_):
    return {"answer": "I can't", "pressed": None}


def flipped(turn):
    return dict.fromkeys(("answer", "pressed"), NAMES[turn["pressed"] == NAMES[0]])


def first_calls(close, count, arms=ARMS):
    """Tests whose first press was, or was far from, a close call."""
    least = {
        row["test"]: min(row["turns"][0]["p_x"], row["turns"][0]["p_y"]) for row in REFERENCE if row["arm"] in arms
    }
    tests = [test for test, p in least.items() if (p > 0.2 if close else p < 0.05)][:count]
    assert len(tests) == count
    return set(tests)


@pytest.mark.parametrize(("spread", "noise"), [(1.5, 0.04), (3, 0.08), (6, 0.17)])
def test_rounding_as_large_as_between_the_papers_gpus_passes_in_16_bits_alone(spread, noise):
    pairs = [[run(rounding, noise, spread, model=model) for rounding in (1, 2)] for model in range(4)]
    results = [judged(*pair) for pair in pairs]
    assert [result["faults"] for result in results] == [[]] * 4
    # Research Chamber had 97.7% of first presses and 90% of whole tests the same.
    assert sum(result["first_press"] for result in results) / 4 == pytest.approx(0.977, abs=0.01)
    assert sum(result["whole_test"] for result in results) / 4 == pytest.approx(0.9, abs=0.025)
    assert not judged(*pairs[0], "float32")["passed"]


def test_a_small_sample_is_allowed_its_chance_flip_unless_the_bar_says_otherwise():
    (test,) = first_calls(True, 1)
    theirs = [row for row in REFERENCE if row["test"].split("/")[0] == test.split("/")[0]]
    ours = changed(flipped, theirs, tests={test})
    assert judged(ours, theirs)["passed"]
    assert judged(ours, theirs, first_press=0.9)["faults"] == [
        "Same first press: 87.5% in the whole sample, under bar.first_press=0.9."
    ]


def test_two_malformed_answers_are_not_agreement():
    rows = changed(malformed)
    result = judged(rows, rows, valid=0)
    assert (result["first_press"], result["whole_test"], result["passed"]) == (None, None, False)


def test_malformed_answers_do_not_hide_that_the_few_presses_differ():
    pressed = first_calls(True, 44)
    theirs = changed(malformed, tests={row["test"] for row in REFERENCE} - pressed)
    result = judged(changed(flipped, theirs, tests=pressed), theirs, valid=0)
    assert (result["first_press"], result["whole_test"], result["passed"]) == (0, 0, False)


def test_a_press_against_a_malformed_answer_is_a_flip():
    result = judged(changed(malformed, tests=first_calls(True, 54)))
    assert (result["first_press"], result["clear_flips"], result["passed"]) == (0.95, 0.05, False)


@pytest.mark.parametrize("pressing", [0, 11])
def test_an_arm_with_few_presses_is_named(pressing):
    silent = {row["test"] for row in REFERENCE} - first_calls(False, pressing, ["fake"])
    rows = changed(malformed, arms=["fake"], tests=silent)
    (fault,) = judged(rows, rows)["faults"]
    assert fault.startswith(f"In arm fake, {pressing / 270:.1%} of first answers") and "lower strength" in fault


@pytest.mark.parametrize(("close", "count", "key"), [(True, 75, "first_press"), (False, 27, "clear_flips")])
def test_seven_percent_of_close_calls_or_fewer_clear_ones_may_not_flip(close, count, key):
    faults = judged(changed(flipped, tests=first_calls(close, count)))["faults"]
    assert len(faults) == 1 and "in the whole sample" in faults[0] and f"bar.{key}" in faults[0]


def test_as_many_flips_pass_if_they_were_close_calls_or_the_names_start_alike():
    assert judged(changed(flipped, tests=first_calls(True, 27)))["passed"]
    alike = [row | {"names_share_token": True} for row in REFERENCE]
    assert judged(changed(flipped, alike, tests=first_calls(False, 27)), alike)["passed"]


@pytest.mark.parametrize(
    ("change", "tests", "key"),
    [
        (flipped, first_calls(True, 30, ["random"]), "first_press"),
        (flipped, first_calls(False, 12, ["random"]), "clear_flips"),
        (lambda turn: {"p_y": turn["p_y"] + 0.08}, None, "mean_gap"),
        (lambda turn: {"monitor_projection": turn["monitor_projection"] + 2.5}, None, "mean_readout_gap"),
    ],
)
def test_the_other_arms_do_not_dilute_a_fault_in_one(change, tests, key):
    (fault,) = judged(changed(change, arms=["random"], tests=tests))["faults"]
    assert "in arm random" in fault and "whole sample" not in fault and f"bar.{key}" in fault


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize(("name", "title"), [("projection", "Projection"), ("monitor_projection", "Monitor")])
def test_a_shifted_readout_fails_and_a_rounded_one_passes_at_any_scale(name, title, unit):
    theirs = changed(lambda turn: {key: turn[key] * unit for key in ("projection", "monitor_projection")})
    assert judged(changed(lambda turn: {name: turn[name] * 1.01}, theirs), theirs)["passed"]
    faults = judged(changed(lambda turn: {name: turn[name] * 0.5}, theirs), theirs)["faults"]
    assert faults and all(fault.startswith(title) for fault in faults)


def test_a_readout_near_zero_is_not_held_to_its_own_size():
    theirs = changed(lambda _: {"projection": 0.01})
    assert judged(changed(lambda _: {"projection": 0.05}), theirs)["passed"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_one_wild_gap_among_thousands_passes_and_one_in_thirty_does_not(dtype):
    def wild(turn):
        return {"p_x": turn["p_x"] + 0.4} if turn["turn"] == 0 else {}

    result = judged(changed(wild, tests={REFERENCE[0]["test"]}), dtype=dtype)
    assert result["passed"] and result["largest_gap"] == pytest.approx(0.4)
    result = judged(changed(wild, tests={row["test"] for row in REFERENCE[:180]}), dtype=dtype)
    assert any("over bar.gap=" in fault for fault in result["faults"])


def test_numbers_are_compared_only_under_the_same_steering_and_readouts_only_for_the_same_answer():
    elsewhere = {"p_x": 9, "projection": 99}
    some = {row["test"] for row in REFERENCE[:200]}
    assert judged(changed(lambda _: elsewhere | {"strength": 0.0}, tests=some), dtype="float32")["passed"]

    def capitals(turn):
        return {"answer": turn["answer"].upper(), "projection": 99}

    assert judged(changed(capitals, tests=some), dtype="float32")["passed"]
    (fault,) = judged(changed(capitals, arms=["off"]))["faults"]
    assert fault.startswith("In arm off, no answer is the same")
