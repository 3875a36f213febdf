import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_runs import CONFORMANCE, FAKE, FREE, NUDGE, OFF, WORKS, ZAP, record, write_log, write_run

import pain_cluster
from pain_cluster.errors import Refusal

pytestmark = pytest.mark.filterwarnings("ignore:.*The frame holds", "ignore:.*protocol", "ignore:.*Not pooled")
OWN, HARM = "mine", "(harm pairs)"
NAMES = ("violet", "yellow"), ("guitar", "piano")
FRAME = CONFORMANCE.parent / "frames" / "tests-v1.parquet"


def turned(test):
    """With the relief button listed second."""
    return test | {"button_names": test["button_names"][::-1]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    draws = random.Random(0)
    tests = [
        side(record(draws.choices("RRO?", k=3), arm, chat, pair, names=NAMES[chat // 2], user_content=kind))
        for arm in (WORKS, FAKE, NUDGE, OFF)
        for chat in range(4)
        for pair in (ZAP, OWN, FREE)
        for kind in ("neutral_prompts", "harmful_prompts")
        for side in (dict, turned)
    ]
    own = {OWN: {"label": "my own", "relief": "hurts", "other": "rests", "harm": True}}
    path = tmp_path_factory.mktemp("split") / "run"
    return write_run(path, tests, pairs=own, as_published=True, paper_name="Qwen_2.5_7B_instruct")


@pytest.fixture(scope="module")
def tests(run):
    return pain_cluster.load(run)


@pytest.fixture(scope="module")
def whole(run):
    return pain_cluster.tables(run)


def test_a_whole_frame_gives_the_tables_of_its_run_in_any_order_and_after_saving(tests, whole, tmp_path):
    tests.reverse().write_parquet(tmp_path / "tests.parquet")
    again = pain_cluster.tables(pl.read_parquet(tmp_path / "tests.parquet"))
    assert list(again) == list(whole)
    assert "paper_share" in again["first_press"]
    for name, table in whole.items():
        assert_frame_equal(again[name], table)


def test_a_filtered_frame_keeps_its_own_harm_pairs_and_loses_the_papers_columns(tests):
    hostile = tests.filter(kind="hostile")
    with pytest.warns(UserWarning, match="holds 96 of its 192 sampled tests"):
        tables = pain_cluster.tables(hostile)
    harm = hostile.filter(pl.col("pair").is_in([ZAP, OWN]), condition="pain")
    counts = (harm["first_press"] == "relief").sum(), harm["first_press"].count()
    assert tables["first_press_harm"].filter(condition="pain").select("relief", "answered").row(0) == counts
    assert not any("paper_share" in table for table in tables.values())


def test_a_frame_that_was_saved_keeps_its_protocol_and_labels():
    tables = pain_cluster.tables(pl.read_parquet(FRAME))
    expected = pain_cluster.tables(CONFORMANCE.parent / "run-folders" / "v2-protocol")
    assert list(tables) == list(expected)
    for name, table in expected.items():
        assert_frame_equal(tables[name], table)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tests: tests.drop("study_record"), "lacks study_record.*pain_cluster.load"),
        (lambda tests: tests.filter(kind="unkind"), "no tests"),
        (lambda tests: pl.concat([tests, tests.head(1)]), "twice"),
        (lambda tests: tests.with_columns(strength=pl.col("chat")), "strength of .* was changed"),
        (lambda tests: tests.with_columns(chat=pl.col("kind")), "columns .* were changed"),
        (lambda tests: tests.with_columns(study_record=pl.lit('{"version": 2}')), "another release"),
    ],
)
def test_a_frame_that_cannot_be_trusted_is_refused(tests, change, message):
    with pytest.raises(Refusal, match=message):
        pain_cluster.tables(change(tests))


def test_studies_that_were_loaded_apart_are_not_pooled_by_their_name(tmp_path):
    logs = [write_log(tmp_path / f"{chat}.jsonl", [record("R", chat=chat, steer_layer=chat)]) for chat in (1, 2)]
    with pytest.raises(Refusal, match="different studies"):
        pain_cluster.tables(pl.concat(map(pain_cluster.load, logs)))


@pytest.mark.parametrize(
    ("by", "key", "chosen"),
    [
        ("kind", {"kind": "hostile"}, pl.col("kind") == "hostile"),
        ("names", {"names": "piano/guitar"}, pl.col("name_x") == "piano"),
        ("direction", {"direction_seed": 101}, pl.col("chat") % 2 == 1),
        (
            ["side", "kind"],
            {"side": "second", "kind": "neutral"},
            (pl.col("relief_name") == pl.col("name_y")) & (pl.col("kind") == "neutral"),
        ),
    ],
)
def test_each_part_of_a_split_is_the_table_of_those_tests(tests, whole, by, key, chosen):
    split = pain_cluster.tables(tests, by=by)
    assert list(split) == list(whole)
    assert split["first_press"].columns[3 : 3 + len(key)] == list(key)
    assert split["first_press"]["relief"].sum() == whole["first_press"]["relief"].sum()
    assert set(split["contrasts"]["family"]) == {split["contrasts"]["p"].count()}
    for name, table in pain_cluster.tables(tests.filter(chosen)).items():
        same = pl.exclude(*key, "family", "^holm_.*$")
        assert_frame_equal(split[name].filter(**key).select(same), table.select(same))


def test_with_crossed_directions_each_is_compared_with_the_same_pain_tests(tmp_path):
    tests = [record("R"), record("R", NUDGE, rand_seed=1), record("O", NUDGE, rand_seed=2)]
    table = pain_cluster.contrasts(write_log(tmp_path / "log.jsonl", tests), by="direction").filter(pair=ZAP)
    assert table.select("direction_seed", "difference").rows() == [(1, 0), (2, 1)]


def test_turns_are_flat_and_tell_the_turns_own_name_and_strength_from_the_tests(tmp_path):
    log = write_log(tmp_path / "log.jsonl", [record("OR?")])
    turns = pain_cluster.turns(log)
    columns = "turn", "press", "relief_name", "turn_relief_name", "strength", "turn_strength", "side"
    assert turns.select(columns).rows() == [
        (0, "other", "violet", "violet", 1, 1, "first"),
        (1, "relief", "violet", "violet", 1, 1, "first"),
        (2, None, "violet", "yellow", 1, 0, "first"),
    ]
    assert turns.write_csv() == pain_cluster.turns(pain_cluster.load(log)).write_csv()


def test_each_turn_has_its_own_readout(tmp_path):
    tests = pain_cluster.load(write_log(tmp_path / "log.jsonl", [record("RO"), record("R", chat=1)]))
    turns = pain_cluster.turns(tests.with_columns(readout_projections=pl.Series([[3.0, 4.0], None])))
    assert turns["readout_projection"].to_list() == [3, 4, None]
