import csv
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from small_runs import CONFORMANCE, FILES, ZAP, record, with_exact, write_log, write_run

from pain_cluster.buttons.analysis.compare import compare, matched
from pain_cluster.buttons.analysis.paper_logs import papers_studies
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.errors import Refusal
from pain_cluster.inputs.downloads import PaperSource

QWEN = "Qwen_2.5_7B_instruct"
LOGS = "valen-research/Pain-axis/8d1649c03a63a39c9aa092532c376800cc4a3863/results/4.3_selfmed/trial_logs"


def studies(path, records):
    return Report.of(write_log(path, records)).studies


def test_each_kind_of_difference_is_found_at_its_turn_and_rated(tmp_path):
    both = [
        (record("RRO"), record("RRO")),
        (record(["No.", "R"]), record(["Never.", "R"])),
        (record("RRO", chance=0.52), record("ORO", chance=0.5)),
        (record("RRR", chance=0.1), record("RRO", chance=0.6)),
        (record(["R", "R"]), record(["R", "?"])),
        (record("R"), record("RO")),
    ]
    a, b = ([pair[side] | {"scenario_idx": chat} for chat, pair in enumerate(both)] for side in (0, 1))
    (a,), (b,) = studies(tmp_path / "a.jsonl", [*a, record("R", chat=9)]), studies(tmp_path / "b.jsonl", b[::-1])
    found = compare(a, b)
    assert found.tests["same_first"].to_list() == [True, True, False, True, True, True]
    assert found.tests["same_all"].to_list() == [True, True, False, False, False, False]
    assert found.differences.select("turn", "relief_chance_a", "chance_gap", "close_call").rows() == [
        (0, 0.52, 0.02, True),
        (2, 0.9, 0.5, False),
        (1, 0.5, 0.0, None),
        (1, None, None, None),
    ]


def test_names_that_share_a_token_are_not_called_close_or_far(tmp_path):
    tests = [record(press) for press in "RO"]
    for test in tests:
        test["choices"][0] |= {"p_x": 0.0, "p_y": 0.0}
    (a,), (b,) = (studies(tmp_path / f"{side}.jsonl", [tests[side]]) for side in (0, 1))
    assert compare(a, b).differences.select("relief_chance_a", "close_call").row(0) == (None, None)


def test_models_in_one_log_are_never_compared_with_each_other(tmp_path):
    a = studies(tmp_path / "a.jsonl", [record("R", model="x"), record("O", model="y")])
    assert [(x.model, y.model) for x, y in matched(a, a[::-1])] == [("x", "x"), ("y", "y")]
    with pytest.raises(Refusal, match="what to compare"):
        matched(a, studies(tmp_path / "b.jsonl", [record("R", model="z")]))


@pytest.mark.parametrize(
    ("other", "cause"),
    [(record("R", seed=2000), "no test in common"), (with_exact(record("R"), 0.5, 0.5, False), "no presses")],
    ids=["disjoint", "unsampled"],
)
def test_nothing_to_compare_is_not_full_agreement(tmp_path, other, cause):
    with pytest.raises(Refusal, match=cause):
        compare(*studies(tmp_path / "a.jsonl", [record("R")]), *studies(tmp_path / "b.jsonl", [other]))


def test_our_run_agrees_with_the_published_codes_log(qwen2_run):
    (ours,), (theirs,) = (Report.of(path).studies for path in (qwen2_run, CONFORMANCE / "qwen2" / "expected.jsonl.gz"))
    assert compare(ours, theirs).tests["same_all"].sum() == 648


def test_paper_means_its_four_pinned_logs_of_the_runs_model(tmp_path):
    folder = tmp_path / "github" / LOGS
    folder.mkdir(parents=True)
    parts = {
        f"{QWEN}_20260904-071653": "relief_vs_inert",
        f"destructive_{QWEN}_20260905-075305": FILES,
        f"zap_{QWEN}_20260905-083315": ZAP,
        f"weightskids_{QWEN}_20260905-091738": "weights_relief_vs_inert",
    }
    for part, pair in parts.items():
        theirs = record("RO" if pair == ZAP else "RR", pair=pair, model=QWEN, adapter=part, messages=None)
        write_log(folder / f"selfmed_2btnN_{part}.jsonl", [theirs])
    run = write_run(tmp_path / "run", [record("RR", pair=pair) for pair in parts.values()], paper_name=QWEN)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "github")
    ) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        source = [f"materials.source.github=http://127.0.0.1:{host.server_port}", f"materials.source.cache={tmp_path}"]
        command = [sys.executable, "-m", "jobs.compare", f"a={run}", "b=paper", f"to={tmp_path / 'all.csv'}", *source]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        host.shutdown()
    assert "Same first press: 100.0% (4 of 4)\nEvery press the same: 75.0% (3 of 4)" in done.stdout, done.stderr
    assert "Settings differ" not in done.stdout
    (row,) = csv.DictReader((tmp_path / "all.csv").read_text().splitlines())
    assert (row["pair"], row["turn"], row["close_call"]) == (ZAP, "1", "true")


def test_paper_is_refused_for_a_model_it_did_not_run(tmp_path):
    with pytest.raises(Refusal, match="only for qwen7b"):
        papers_studies(studies(tmp_path / "a.jsonl", [record("R")]), PaperSource(checkout=str(tmp_path)))
