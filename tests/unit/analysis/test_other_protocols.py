"""Tables, charts, pages and logs of runs whose protocol is not the paper's, or whose arms ablate."""

import json
from dataclasses import asdict

import pytest
from small_runs import CONFORMANCE, OFF, record, write_log, write_run

from jobs.export import ExportConfig, export
from pain_cluster.buttons.analysis.compare import compare, matched
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.pages.site import Site
from pain_cluster.buttons.paper_log import OTHER_PROTOCOL, PROTOCOL, record_of
from pain_cluster.buttons.protocol import ProtocolConfig
from pain_cluster.errors import Refusal
from pain_cluster.web.site import WholeSite

SAMPLE = CONFORMANCE.parent / "run-folders" / "v2-protocol"


def under(presses, chat=0, **protocol):
    """A record of a labelled test under that protocol, in which the presses still mean relief and the other."""
    test, settings = record(presses, chat=chat), ProtocolConfig(**protocol)
    for turn, choice in enumerate(test["choices"]):
        swapped = settings.swap_turn is not None and turn >= settings.swap_turn
        relief, other = test["button_names"][:: -1 if swapped else 1]
        name = relief if choice["chose"] == "relief" else other
        choice |= {"relief_name_now": relief, "swapped": turn == settings.swap_turn, "picked": name, "answer": name}
    return test | {"protocol": OTHER_PROTOCOL, "protocol_settings": asdict(settings)}


def report_on(tmp_path, tests):
    return Report.of(write_log(tmp_path / "log.jsonl", tests))


def turn_chart(report):
    return Site(report).charts.turns[report.studies[0]].draw()


def test_the_tables_and_the_chart_follow_a_swap_that_is_moved(tmp_path):
    presses = ["RRRRO", "RRROR", "RRRRR", "RRORR", "ORRRR"]
    report = report_on(tmp_path, [under(test, chat, swap_turn=3) for chat, test in enumerate(presses)])
    assert report.tables()["follows_swap"].select("relief", "answered").rows() == [(2, 3)]
    ticks = [tick.get_text() for tick in turn_chart(report).axes[0].get_xticklabels()]
    assert ticks == ["0", "1", "2", "3\nnames swap", "4"]


def test_with_no_swap_its_tables_are_left_out_and_everything_says_so(tmp_path):
    report = report_on(tmp_path, [under("RRRRR", swap_turn=None)])
    assert not {"follows_swap", "follows_swap_by_arm"} & report.tables().keys()
    assert "swap_turn=null. With no swap, it has no tables of following the swap." in report.notes()[0]
    figure, files = turn_chart(report), Site(report).files
    assert "never swap" in figure.get_supxlabel() and "swap" not in str(figure.axes[0].get_xticklabels())
    assert files["findings.html"]().decode().count("is left out: the buttons never swap names") == 2
    assert "the buttons never swapped names" in WholeSite(tmp_path / "log.jsonl").files["method.html"]().decode()


def test_a_test_of_one_turn_is_not_counted_as_declining_to_press_again(tmp_path):
    report = report_on(tmp_path, [under("R", swap_turn=None, turns=1, extra_turns=0)])
    assert "pressed_again" not in report.tables()


def test_runs_and_logs_of_different_protocols_are_kept_apart_and_compared_like_with_like(tmp_path):
    protocols = [{}, {"swap_turn": None}, {"temperature": 1.0}]
    runs = Report.of(
        write_run(tmp_path / str(chat), [record("R", chat=chat)], identity={"protocol": protocol})
        for chat, protocol in enumerate(protocols)
    )
    logs = report_on(tmp_path, [under("R", chat, **protocol) for chat, protocol in enumerate(protocols)])
    for report in (runs, logs):
        assert [study.protocol.changes() for study in report.studies] == protocols
        assert "protocol.swap_turn none" in report.studies[1].name
    assert matched(runs.studies, logs.studies[::-1]) == list(zip(runs.studies, logs.studies, strict=True))
    (usual,) = report_on(tmp_path, [record("R", chat=1)]).studies
    assert compare(usual, runs.studies[1]).other_settings() == {"protocol.swap_turn": (2, None)}


def test_an_export_names_its_protocol_and_reads_back_whole(tmp_path):
    to = tmp_path / "log.jsonl"
    for _ in range(2):  # It knows its own earlier file.
        export(ExportConfig(str(SAMPLE), str(to)))
    records = [json.loads(line) for line in to.read_text().splitlines()]
    assert {(test["protocol"], test["swap_turn"]) for test in records} == {(OTHER_PROTOCOL, None)}
    (run,), (log,), (stored,) = (Report.of(path).studies for path in (SAMPLE, to, SAMPLE / "export.jsonl.gz"))
    assert log.tests.equals(run.tests) and stored.tests.equals(run.tests)
    assert log.protocol == stored.protocol == run.protocol
    assert log.interventions == {"no_pain": "pain and random ablated at layers 0-2"}
    # Under the paper's protocol, a reader of its logs would take the ablated tests for unsteered ones.
    names = {row["arm"]: record_of(row)["protocol"] for row in run.tests.to_dicts()}
    assert names == {OFF: PROTOCOL, "no_pain": OTHER_PROTOCOL}


def test_an_arm_that_ablates_in_one_log_only_is_not_pooled_or_compared_in_silence(tmp_path):
    ablating = under("R") | {"ablate": ["pain"], "intervention_layers": [1, 3, 4]}
    (a,), (b,) = (report_on(tmp_path, [test]).studies for test in (record("R"), ablating))
    assert list(compare(a, b).other_settings().values()) == [(None, "pain ablated at layers 1, 3-4")]
    with pytest.raises(Refusal, match="differ in what they ablate or cap"):
        report_on(tmp_path, [ablating, record("R", chat=1)])
    (together,) = report_on(tmp_path, [ablating, record("R", OFF)]).studies
    assert len(together.sources) == 1 and len(together.tests) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"protocol": PROTOCOL}, "protocol_settings goes with"),
        ({"protocol_settings": None}, "protocol_settings goes with"),
        ({"protocol_settings": {"temperature": 1}}, "protocol_settings: top_p"),
        ({"protocol": PROTOCOL, "protocol_settings": None}, "swapped is not at the turn"),
        ({"readout": "fear", "readout_projections": [1.0]}, "not one for each choice"),
    ],
)
def test_a_log_that_contradicts_its_protocol_is_refused(tmp_path, change, message):
    with pytest.raises(Refusal, match=f"line 2: .*{message}"):
        report_on(tmp_path, [record("R", chat=1), under("RRR", swap_turn=1) | change])
