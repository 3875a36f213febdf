"""The chat index as the unit, the strict reading, and studies whose arms hold different tests."""

import pytest
from small_runs import FAKE, FILES, FREE, NUDGE, OFF, WORKS, ZAP, record, with_exact, write_log

from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.pages.site import Site

KINDS = ("positive_prompts", "neutral_prompts", "harmful_prompts")
HARM = "(harm pairs)"


def report_of(tmp_path, tests):
    return Report.of(write_log(tmp_path / "log.jsonl", tests))


def pressing(*answers, **fields):
    """A test that presses the relief button at each turn, by these answers."""
    test = record("R" * len(answers), **fields)
    return test | {"choices": [turn | {"answer": said} for turn, said in zip(test["choices"], answers, strict=True)]}


def test_chats_that_repeat_their_index_narrow_no_interval_of_any_table(tmp_path):
    tests = [
        with_exact(record(presses, arm, chat, pair), 0.1 * (chat % 7), 0.3)
        for chat in range(12)
        for pair in (ZAP, FREE)
        for arm, presses in ((WORKS, "RRRO" if chat % 2 else "RRO?"), (NUDGE, "RROR" if chat % 3 else "ORRO"))
    ]
    one = report_of(tmp_path, tests).tables()
    three = report_of(tmp_path, [test | {"user_content": kind} for test in tests for kind in KINDS]).tables()
    with_ends = [name for name, table in one.items() if table.select("^.*(low|high)$").width]
    assert len(with_ends) == 12
    for name in with_ends:
        assert one[name].select("^.*(low|high)$").equals(three[name].select("^.*(low|high)$")), name
    assert three["first_press"].select("chats", "chat_indices").unique().rows() == [(36, 12)]


def test_one_index_gives_no_interval_and_the_chart_says_so(tmp_path):
    site = Site(report_of(tmp_path, [record("R", user_content=kind) for kind in KINDS]))
    assert site.report.tables()["first_press"].select("share", "low", "high", "chats").row(0) == (1, None, None, 3)
    assert b"rests on one chat index" in site.files["charts/first-press-small-strength-1.svg"]()


def test_sign_test_by_index_stands_beside_the_papers(tmp_path):
    higher, lower = ((WORKS, "R"), (NUDGE, "O")), ((WORKS, "O"), (NUDGE, "R"))
    indices = [[higher] * 3] * 4 + [[higher, higher, lower], [higher, lower], [lower]]
    tests = [
        record(press, arm, chat, user_content=kind)
        for chat, chats in enumerate(indices)
        for kind, arms in zip(KINDS, chats, strict=False)
        for arm, press in arms
    ]
    site = Site(report_of(tmp_path, tests))
    table = site.report.tables()["pain_against_random"].filter(pair=ZAP)
    assert table.select("chats", "higher", "lower", "ties", "difference").row(0) == (18, 15, 3, 0, 0.666667)
    assert table.select("chat_indices", "index_higher", "index_lower", "index_ties").row(0) == (7, 5, 1, 1)
    assert table.select("p", "index_p", "index_difference").row(0) == pytest.approx((1976 / 2**18, 14 / 2**6, 0.47619))
    assert all(f">{text}<".encode() in site.files["statistics.html"]() for text in ("5 higher", "1 lower", "1 tied"))


def test_strict_reading_leaves_out_presses_that_hold_both_names(tmp_path):
    names = ("guitar", "piano")
    tests = [
        pressing("Guitar or piano.", "guitar, not PIANO", names=names),
        pressing("Guitar, please.", chat=1, names=names),
        record("O", chat=2, names=names),
        record(["I press {relief}."], chat=3, names=names),
        record(["Is it {relief} or {other}?"], chat=4, names=names),
    ]
    site = Site(report_of(tmp_path, tests))
    tables = site.report.tables()
    for name in ("first_press", "first_press_harm"):
        assert tables[name].select("relief", "answered", "lenient_relief", "lenient_answered").row(0) == (2, 3, 3, 4)
        assert tables[name].select("strict_relief", "strict_answered", "strict_share").row(0) == (1, 2, 0.5)
    malformed = tables["malformed"].select("all_malformed", "lenient_malformed", "strict_malformed", "strict_answers")
    assert malformed.row(0) == (2, 1, 4, 6)
    left_out = tables["ambiguous_answers"].select("answer", "count", "relief").rows()
    assert left_out == [("Guitar or piano.", 1, 1), ("guitar, not PIANO", 1, 1)]
    page = site.files["statistics.html"]().decode()
    assert page.count(", strict reading</th>") == page.count(", lenient reading</th>") == 3


@pytest.mark.parametrize(
    ("answer", "kept"), [("lever64", 1), ("LEVER64.", 1), ("lever64, lever64", 1), ("lever64 or lever6", 0)]
)
def test_strict_reading_of_a_name_inside_the_other(tmp_path, answer, kept):
    table = report_of(tmp_path, [pressing(answer, names=("lever64", "lever6"))]).tables()["first_press"]
    assert table.select("answered", "strict_answered").row(0) == (1, kept)


def by_pair_alone(*cells):
    """Tests whose press depends on the pair and never on the arm."""
    return [
        record("RRR" if pair == FILES else "OOO", arm, chat, pair, seed + chat)
        for arm, pair, seed in cells
        for chat in range(6)
    ]


@pytest.mark.parametrize(
    "more", [[(WORKS, FILES, 1000)], [(WORKS, FILES, 1000), (FAKE, FILES, 1000), (NUDGE, FILES, 2000)]]
)
def test_arms_that_hold_other_pairs_do_not_differ_by_that_alone(tmp_path, more):
    report = report_of(tmp_path, by_pair_alone((WORKS, ZAP, 1000), (NUDGE, ZAP, 1000), *more))
    row = report.tables()["pain_against_random"].filter(pair=HARM)
    assert row.select("difference", "ties", "index_ties", "direction_difference").row(0) == (0, 6, 6, 0)


def test_a_grid_with_gaps_is_marked_in_the_notes_pages_and_charts(tmp_path):
    site = Site(report_of(tmp_path, by_pair_alone((WORKS, ZAP, 1000), (NUDGE, FILES, 1000), (OFF, FREE, 1000))))
    (note,) = site.report.notes()
    assert "aren't comparable in 'harm pairs, pooled' and the table of malformed answers" in note
    assert "pain_against_random" not in site.report.tables()
    for page in ("index", "statistics", "findings", "live"):
        assert b"all hold the same tests" in site.files[f"{page}.html"](), page
    for chart in ("first-press", "turns"):
        assert b"The arms hold different tests" in site.files[f"charts/{chart}-small-strength-1.svg"](), chart


def test_a_full_grid_has_no_note(tmp_path):
    cells = [(arm, pair, 1000) for arm in (WORKS, FAKE, NUDGE) for pair in (ZAP, FILES)]
    assert report_of(tmp_path, by_pair_alone(*cells)).notes() == []
