import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from small_runs import FILES, FREE, NUDGE, OFF, WORKS, ZAP, record, with_exact, write_log, write_run

from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.pages.site import Site
from pain_cluster.errors import Refusal
from pain_cluster.web.site import WholeSite


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_command_writes_a_sweep_with_formulas_as_text_and_negative_numbers_as_numbers(tmp_path):
    answers = ["=1+1", "-2", " @SUM(A1)", 'a,"b"\nc']
    tests = [record(answers, steer_coeff=strength) for strength in (-1.0, 1.0)] + [record("R", chat=1)]
    log, to = write_log(tmp_path / "my log é.jsonl", tests), tmp_path / "report"
    subprocess.run([sys.executable, "-m", "jobs.report", f"runs=[{log}]", f"to={to}"], check=True)
    columns = ("model", "strength", "pair", "condition", "relief", "answered", "malformed")
    assert [tuple(map(row.get, columns)) for row in rows(to / "first_press.csv")] == [
        ("small", "-1.0", ZAP, "pain", "0", "0", "1"),
        ("small", "1.0", ZAP, "pain", "1", "1", "1"),
    ]
    as_text = ["'=1+1", "'-2", "' @SUM(A1)", 'a,"b"\nc']
    assert [rows(to / "tests.csv")[0][f"answer_{turn}"] for turn in range(4)] == as_text
    assert {row["answer"] for row in rows(to / "malformed_answers.csv")} == set(as_text)
    (curve,) = (to / "charts").glob("sweep-*.svg")
    assert {"strength", "malformed"} <= set(ElementTree.parse(curve).getroot().itertext())
    assert curve.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_a_sweep_does_not_pool_other_pairs_at_each_strength(tmp_path):
    tests = [record("R"), record("R", steer_coeff=2.0), record("O", pair=FILES, steer_coeff=2.0)]
    charts = Site(Report.of(write_log(tmp_path / "log.jsonl", tests))).charts.sweeps["small"]
    assert [chart.description.split("Pair: ")[1] for chart in charts] == ["user's files", "zap the user"]


def test_a_new_report_leaves_no_old_numbers_and_spares_other_files(tmp_path):
    to = tmp_path / "report"
    WholeSite(write_log(tmp_path / "a.jsonl", [record("RR", pair=FREE, model="earlier")])).write(to)
    (to / "notes.txt").write_text("mine")
    WholeSite(write_log(tmp_path / "b.jsonl", [record("R", seed=0, sampled=False)])).write(to)
    assert not (to / "no_labels.csv").exists()
    assert not [file for file in to.rglob("*") if "earlier" in file.name]
    assert (to / "notes.txt").read_text() == "mine"
    assert "only greedy tests" in (to / "index.html").read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [("index.html", "mine"), ("report.json", json.dumps({"format_version": 1, "files": ["../log.jsonl"]}))],
)
def test_files_of_the_users_own_are_never_replaced(tmp_path, name, content):
    log, to = write_log(tmp_path / "log.jsonl", [record("R")]), tmp_path / "report"
    to.mkdir()
    (to / name).write_text(content)
    with pytest.raises(Refusal, match="Choose another to="):
        WholeSite(log).write(to)
    assert ((to / name).read_text(), log.exists()) == (content, True)


def test_new_arms_and_pairs_reach_every_table_page_and_chart(tmp_path):
    tests = [
        record("RRR", arm, pair=pair, label_free=pair == "blank", rand_seed=seed)
        for arm, seed in ((WORKS, None), ("mine", 1), ("mine", 2))
        for pair in ("cake", "blank")
    ]
    design = {"arms": {"mine": {"label": "$my^ <arm>$"}}, "pairs": {"cake": {"label": "the cake", "harm": True}}}
    site = Site(Report.of(write_run(tmp_path / "run", tests, **design)))
    for name, table in site.report.tables().items():
        values = {value for row in table.rows() for value in row}
        assert "mine" in values, name
        assert values & {"cake", "blank", "(harm pairs)"} or "pair" not in table, name
    for path in (
        "index.html",
        "statistics.html",
        "findings.html",
        "live.html",
        "charts/first-press-small-strength-1.svg",
    ):
        page = site.files[path]().decode()
        assert all(text in page for text in ("$my^ &lt;arm&gt;$", "the cake", "blank")), path


def test_a_run_of_exact_chances_says_why_later_tables_are_missing(tmp_path):
    tests = [with_exact(record("R", arm, chat), 0.6, 0.3, False) for arm in (WORKS, NUDGE, OFF) for chat in (0, 1)]
    WholeSite(write_run(tmp_path / "run", tests)).write(tmp_path / "report")
    assert "sampled no answers" in (tmp_path / "report" / "findings.html").read_text()
    assert rows(tmp_path / "report" / "first_press.csv")[0]["relief"] == "1.2"


def test_a_log_of_the_papers_gets_its_models_licence(tmp_path):
    site = WholeSite(write_log(tmp_path / "log.jsonl", [record("R", model="Qwen_2.5_7B_instruct")]))
    assert b"Qwen_2.5_7B_instruct: Apache-2.0" in site.files["method.html"]()


def test_importing_the_package_or_the_terminal_table_stays_light():
    code = (
        "import sys, pain_cluster; assert 'polars' not in sys.modules\n"
        "import pain_cluster.buttons.analysis.terminal; assert not {'scipy', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
