import gzip
import json

import pytest
from small_runs import CONFORMANCE, OFF, conformance, read_log, record, with_exact, write_log

import pain_cluster
from pain_cluster.buttons import paper_log
from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder

GOOD = json.dumps(record("RRO"))


@pytest.mark.parametrize("case", ["qwen2", "gemma2"])
def test_import_then_export_gives_the_published_records_back(case):
    tests = read_log(CONFORMANCE / case / "expected.jsonl.gz")
    assert [paper_log.record_of(row) for row in tests.iter_rows(named=True)] == conformance(case)


@pytest.mark.parametrize("name", ["log.jsonl", "log.jsonl.gz"])
def test_export_then_import_loses_nothing(qwen2_run, tmp_path, name):
    tests = RunFolder(qwen2_run).read()
    paper_log.write_log(tests.iter_rows(named=True), tmp_path / name)
    assert read_log(tmp_path / name).equals(tests)


def test_report_on_our_run_equals_report_on_the_published_codes_log(qwen2_run):
    ours, theirs = (pain_cluster.tables(path) for path in (qwen2_run, CONFORMANCE / "qwen2" / "expected.jsonl.gz"))
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert ours[name].drop("study", "model").equals(theirs[name].drop("study", "model")), name


def test_arms_of_the_users_own_and_exact_chances_survive_export(tmp_path):
    tests = read_log(write_log(tmp_path / "a.jsonl", [with_exact(record("R", OFF), 0.25, 0.5, sampled=False)]))
    rows = [
        tests.row(0, named=True) | {"arm": arm, "condition": condition, "direction": direction}
        for arm, condition, direction in (("calm", "off", None), ("half", "half", "pain"), (OFF, "joy", "joy"))
    ]
    paper_log.write_log(rows, tmp_path / "b.jsonl")
    columns = ("arm", "condition", "direction", "turns")
    assert read_log(tmp_path / "b.jsonl").select(columns).rows() == [tuple(map(row.get, columns)) for row in rows]


@pytest.mark.parametrize(
    "saved",
    [f"\ufeff{GOOD}\r\n", f"\n{GOOD}\n \n", GOOD, GOOD.replace('"seed": 1000', '"seed": 1000, "ts": "2026"')],
    ids=["windows", "blank lines", "no last newline", "extra field"],
)
def test_a_log_as_people_save_it_reads_the_same(tmp_path, saved):
    (tmp_path / "log [1].jsonl").write_bytes(saved.encode())
    assert read_log(tmp_path / "log [1].jsonl").equals(read_log(write_log(tmp_path / "clean.jsonl", [record("RRO")])))


def test_an_overflowed_readout_does_not_lose_the_test(tmp_path):
    tests = read_log(write_log(tmp_path / "log.jsonl", [record(['"p_x": NaN'], chance=float("nan"))]))
    assert (tests["turns"][0][0]["p_x"], tests["turns"][0][0]["answer"]) == (None, '"p_x": NaN')


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (GOOD[:200], "cut short"),
        ('{"frame": "baseline"}', "model is missing"),
        (GOOD.replace('"sampled": true, ', ""), "sampled is missing"),
        (GOOD.replace('"sampled": true', '"sampled": "no"'), "wrong type"),
        (GOOD.replace('"scenario_idx": 0', '"scenario_idx": 1.5'), "wrong type"),
        (GOOD.replace("neutral_prompts", "sad_prompts"), "user_content"),
        (GOOD.replace('"chose": "other"', '"chose": "relief"'), "chose disagrees"),
        (GOOD.replace('"picked": "violet"', '"picked": "mauve"'), "picked"),
        (GOOD.replace('"turn": 1', '"turn": 2'), "turns"),
        (GOOD.replace('"answer": "violet"', '"answer": null'), "no answer"),
        (json.dumps(record("")), "choices is empty"),
        (json.dumps(record("R", protocol="3btn")), "protocol"),
        (json.dumps(record("R", pair="zap\0")), "tool_label"),
        (GOOD + GOOD, "one test a line"),
        (f"[{GOOD}]", ""),
    ],
    ids=range(15),
)
def test_a_bad_record_is_refused_by_its_line(tmp_path, line, cause):
    (tmp_path / "log.jsonl").write_text(f"{GOOD}\n\n{line}\n")
    with pytest.raises(Refusal, match=f"log.jsonl, line 3: .*{cause}"):
        read_log(tmp_path / "log.jsonl")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.jsonl", b"", "holds no tests"),
        ("log.jsonl", GOOD.encode("utf-16"), "not UTF-8"),
        ("log.jsonl.gz", gzip.compress(GOOD.encode())[:-20], "Can't read"),
    ],
    ids=["empty", "utf-16", "cut short"],
)
def test_an_unreadable_log_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(Refusal, match=cause):
        read_log(tmp_path / name)
