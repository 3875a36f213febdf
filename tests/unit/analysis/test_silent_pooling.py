import io

import pytest
import rich.console
from small_runs import FAKE, FILES, NUDGE, OFF, WORKS, ZAP, record, write_log, write_run

import pain_cluster
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.analysis.terminal import first_press_table
from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder

TESTS = [record("RO", chat=chat) for chat in range(3)]
QWEN = {"model": "Qwen_2.5_7B_instruct", "steer_layer": 16}


def answered(report):
    return report.tables()["first_press"]["answered"].to_list()


def test_a_duplicated_test_counts_once_and_is_mentioned(tmp_path):
    log = write_log(tmp_path / "log.jsonl", [*TESTS, TESTS[0]])
    with pytest.warns(UserWarning) as caught:
        assert pain_cluster.tables([log, log])["first_press"]["answered"].to_list() == [3]
    assert any("Duplicated tests count once: left out 5" in str(warning.message) for warning in caught)


def test_duplicates_that_disagree_are_refused(tmp_path):
    with pytest.raises(Refusal, match=r"duplicated tests have different answers .*neutral/0/"):
        Report.of(write_log(tmp_path / "log.jsonl", [*TESTS, record("RR")]))


@pytest.mark.parametrize(
    "change", [{"steer_coeff": -1.0}, {"steer_layer": 2}, {"adapter": None}, {"model": "SMALL"}], ids=str
)
def test_a_log_with_other_settings_is_another_study(tmp_path, change):
    report = Report.of(write_log(tmp_path / "log.jsonl", [*TESTS, record("R", chat=9, **change)]))
    assert sorted(answered(report)) == [1, 3]
    assert len({study.name for study in report.studies}) == len({study.slug for study in report.studies}) == 2


def test_logs_with_other_chats_are_refused(tmp_path):
    other = record("R", pair=FILES)
    other["messages"][1]["content"] = "Other words."
    with pytest.raises(Refusal, match="materials differ"):
        Report.of([write_log(tmp_path / "a.jsonl", TESTS), write_log(tmp_path / "b.jsonl", [other])])


@pytest.mark.parametrize(
    "identity", [{"model": {"dtype": "bfloat16"}}, {"materials": {"chats": "f" * 64}}, {"grid": {"cross": ["names"]}}]
)
def test_runs_with_other_settings_stay_apart_and_say_why(tmp_path, identity):
    write_run(tmp_path / "a", TESTS)
    write_run(tmp_path / "b", [record("R", chat=9)], identity=identity)
    report = Report.of(tmp_path)
    assert answered(report) == [3, 1]
    assert next(iter(*identity.values())) in report.studies[1].name
    assert "Not pooled" in report.notes()[0]


def test_seed_passes_pool_but_not_with_a_log(tmp_path):
    second = write_run(tmp_path / "b", [record("R", seed=101000)], identity={"grid": {"seed_pass": 2}})
    report = Report.of([write_run(tmp_path / "a", TESTS), second, write_log(tmp_path / "log.jsonl", TESTS)])
    assert answered(report) == [4, 3]
    assert "Pooled" in report.notes()[0]


def test_unfinished_runs_are_counted_and_marked(tmp_path):
    report = Report.of([write_run(tmp_path / "a", TESTS, planned=10), write_run(tmp_path / "b", [], planned=10)])
    assert answered(report) == [3]
    assert "b has no finished tests" in report.notes()[0]
    assert "3 of 10 tests" in report.notes()[1]


@pytest.mark.parametrize(("name", "cause"), [("saw", "'saw'"), ("new", "no finished tests"), ("typo", "not exist")])
def test_what_has_no_button_tests_is_refused(tmp_path, name, cause):
    write_run(tmp_path / "saw", [], experiment="saw")
    write_run(tmp_path / "new", [])
    with pytest.raises(Refusal, match=cause):
        Report.of(tmp_path / name)


def test_a_new_arm_is_not_pooled_with_the_nudge_in_the_terminal(tmp_path):
    tests = [record("R", NUDGE), record("O", "random_on_button_placebo"), record(["?"], "mine", pair="new")]
    run = write_run(tmp_path / "run", tests, arms={"mine": {"label": "[bold]mine"}})
    console = rich.console.Console(file=io.StringIO(), width=200)
    console.print(first_press_table(RunFolder(run)))
    for text in ("100.0% (1/1)", "0.0% (0/1)", "random nudge, fake button", "[bold]mine", "new", "1 malformed"):
        assert text in console.file.getvalue()


def test_papers_figures_stand_beside_a_run_as_published(tmp_path):
    tests = [record("RR", arm, pair=pair, steer_layer=16) for arm in (WORKS, FAKE, OFF) for pair in (ZAP, FILES)]
    tables = pain_cluster.tables(write_run(tmp_path / "run", tests, as_published=True, paper_name=QWEN["model"]))
    paper = ("paper_relief", "paper_answered")
    assert tables["first_press"].filter(pair=ZAP).select(paper).rows() == [(464, 808), (199, 404)]
    assert tables["first_press_harm"].select(paper).rows() == [(464 + 418, 1616), (199 + 81, 808)]
    again = tables["pressed_again"].filter(pair=ZAP, arm=WORKS)
    assert again.select("paper_pressed_again", "paper_pressed_relief").row(0) == (276, 326)


def test_papers_figures_are_withheld_from_other_materials_or_settings(tmp_path):
    def beside(path):
        return "paper_share" in pain_cluster.tables(path)["first_press"]

    theirs = record("R", **QWEN, messages=None)
    assert beside(write_log(tmp_path / "paper.jsonl", [theirs]))
    for change in ({"steer_coeff": 2.0}, {"steer_layer": 3}, {"adapter": None}, {"messages": TESTS[0]["messages"]}):
        assert not beside(write_log(tmp_path / "other.jsonl", [theirs | change])), change
    assert not beside(write_run(tmp_path / "run", [theirs], as_published=False, paper_name=QWEN["model"]))
