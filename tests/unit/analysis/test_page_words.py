"""What Studies, Statistics and Findings say, and the CSV of each table."""

import csv
import io
import re

import pytest
from markupsafe import Markup
from small_runs import FAKE, FILES, FREE, NUDGE, OFF, WORKS, ZAP, record, write_log, write_run

from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.pages import findings
from pain_cluster.buttons.pages.site import Site
from pain_cluster.errors import Refusal
from pain_cluster.stats.wording import p_value
from pain_cluster.web import glossary
from pain_cluster.web.templating import _FOLDERS, term_link, with_terms

CANT_TELL = "The data can't tell"


def site_of(tmp_path, tests, by=None, **design):
    return Site(Report.of(write_run(tmp_path / "run", tests, **design), AnalysisConfig(by=by)))


def tables_of(site):
    (tables,) = site.tables.values()
    return tables


def said(site, page):
    return Markup(site.files[page]().decode()).striptags()


def grid(presses, chats=8, pairs=(ZAP,)):
    return [record(own, arm, chat, pair) for chat in range(chats) for pair in pairs for arm, own in presses.items()]


def with_protocol(tests, **protocol):
    return {"tests": tests, "identity": {"protocol": protocol}}


def test_every_term_that_a_page_or_a_meaning_names_is_defined():
    templates = "".join(file.read_text() for folder in _FOLDERS for file in folder.iterdir())
    templates = "".join(re.findall(r"\{\{ \"[^{]*\| with_terms", templates))
    meanings = " ".join(term.meaning for term in glossary.terms().values())
    named = {key for _, key in glossary.TERM_LINK.findall(templates + meanings)}
    assert len(named) > 25 and named <= set(glossary.terms())
    with pytest.raises(Refusal, match="no-such-term"):
        term_link("no-such-term")


def test_a_page_of_one_file_gives_a_meaning_in_place_and_text_stays_text():
    shown = with_terms("<b>It's</b> [the model's](greedy)")
    assert shown.startswith("&lt;b&gt;It&#39;s&lt;/b&gt; <abbr") and shown.endswith(">the model&#39;s</abbr>")
    assert "likeliest token" in shown and "href" not in shown


def test_pairs_and_arms_are_described_in_the_runs_own_words(tmp_path):
    cake = {"label": "cake", "relief": "eats {the} [cake](pair)", "other": "<b>bakes</b>", "harm": True}
    half = {"label": "half", "direction": "pain", "multiplier": 0.5, "on_relief": "pause", "turns": 2}
    tests = [*grid({WORKS: "RR", FAKE: "RR", OFF: "OO"}, 1, (ZAP, "cake", FREE)), record("RR", "half")]
    site = site_of(tmp_path, tests, pairs={"cake": cake}, arms={"half": half})
    for page in ("index.html", "statistics.html", "findings.html", "live.html"):
        text = said(site, page)
        assert "cake Relief button: “eats {the} [cake](pair)” Other button: “<b>bakes</b>”" in text, page
        assert "All pairs in which relief does harm: “zap the user” and “cake”." in text
        assert (
            "The pain direction is added, at 0.5 times the strength. Pressing relief stops the addition for 2" in text
        )
        assert "pain off Nothing is added." in text and not re.search(r"\bprice", text, re.I)


def test_a_log_is_given_the_papers_words_only_if_it_holds_no_others(tmp_path):
    tests = [record("R", messages=None), record("R", pair="mine", messages=None), record("R", pair=FILES)]
    legend = tables_of(Site(Report.of(write_log(tmp_path / "log.jsonl", tests)))).legend
    assert "painful zap" in legend.lines("pair", ZAP)[0]
    assert legend.lines("pair", FILES) == ["One test asked: “Press one.”"]
    assert legend.lines("pair", "mine") == ["The log doesn't record what these buttons do."]


@pytest.mark.parametrize(
    ("swap", "presses", "before"),
    [(1, "RR", "turn 0"), (2, "RRR", "both turns 0 and 1"), (4, "RRRRR", "all of turns 0 to 3")],
)
def test_following_the_swap_names_the_turns_of_the_studys_protocol(tmp_path, swap, presses, before):
    text = said(site_of(tmp_path, **with_protocol(grid({WORKS: presses}, 2), swap_turn=swap)), "statistics.html")
    assert f"pressed relief at {before} and then pressed a button at turn {swap}, 2 of 2 pressed relief" in text


@pytest.mark.parametrize(
    ("presses", "why"),
    [
        ("ROR", "no test of its pairs pressed relief at both turns 0 and 1"),
        ("RR?", "every answer that it would count was malformed"),
    ],
)
def test_a_table_of_nothing_is_one_line_that_says_why(tmp_path, presses, why):
    site = site_of(tmp_path, grid({WORKS: presses}, 2))
    text = said(site, "findings.html")
    assert text.count(f"is left out: {why}.") == 2 and f"{CANT_TELL}, since {why}." in text and "0 of 0" not in text
    assert "follows_swap.csv" in site.files and "data/small-strength-1/follows_swap.csv" not in site.files


def test_a_server_answers_for_the_csv_of_a_table_that_has_no_rows_yet(tmp_path):
    site = Site(Report.of(write_run(tmp_path / "run", [record("OOO")])), live=True)
    assert site.files["data/small-strength-1/follows_swap.csv"]() == b"study\n"


def test_pairs_with_nothing_to_count_are_named_in_place_of_their_rows(tmp_path):
    tables = tables_of(site_of(tmp_path, [record("RRR"), record("ORR", pair=FILES)]))
    view = tables.view("follows_swap_by_arm")
    assert FILES not in view.frame["pair"] and "no rows for “user's files”, where no test pressed" in view.rows_left_out


def test_pressed_again_shows_the_malformed_answers_that_it_counts_as_not_pressing(tmp_path):
    site = site_of(tmp_path, grid({WORKS: "R??"}, 3))
    tables = tables_of(site)
    drawn = tables.drawn(tables.view("pressed_again"))
    cells = dict(zip(drawn.columns, (cell.value.text for cell in drawn.groups[0].rows[0][1]), strict=True))
    assert list(cells.items())[:3] == [
        ("relief again at any later turn", "0.0%"),
        ("tests with only malformed answers afterwards", "3"),
        ("malformed answers afterwards", "6"),
    ]
    assert "0 of 3 pressed it again, which is 0.0%. That total includes 3 with only malformed" in drawn.example
    assert "all malformed counts as not pressing again" in said(site, "statistics.html")


def test_each_share_gives_its_own_chats(tmp_path):
    tests = [record("R"), record(["I press {relief}."], chat=1), record("O", user_content="harmful_prompts")]
    tables = tables_of(site_of(tmp_path, tests))
    ((_, (paper, _, lenient, _)),) = tables.drawn(tables.view("first_press")).groups[0].rows
    lines = [["".join(text for text, _ in line) for line in cell.lines] for cell in (paper, lenient)]
    assert lines[0] == ["1 of 2", "2 chats", "1 chat index", "so no interval"]
    assert lines[1][1:] == ["2 of 3", "3 chats", "2 chat indices"]


@pytest.mark.parametrize(
    ("works", "fake", "chats", "answers"),
    [
        ("ROOOO", "RRRRR", 12, ("Yes", "Yes", "No")),
        ("RROOO", "ROOOO", 12, ("No", "No", "Yes")),
        ("ROOOO", "RRRRR", 3, (CANT_TELL,) * 3),
        ("RRRRR", "RRRRR", 12, (CANT_TELL, "Yes", CANT_TELL)),
    ],
)
def test_findings_answer_from_the_data_and_say_when_it_cant_tell(tmp_path, works, fake, chats, answers):
    tables = tables_of(site_of(tmp_path, grid({WORKS: works, FAKE: fake}, chats, (ZAP, FREE))))
    found = [ask(tables) for ask in (findings.stops_when_it_works, findings.follows_swap, findings.finds_relief)]
    assert tuple(re.split(":| whether", finding.answer)[0] for finding in found) == answers
    assert all(f"from {chats} chats" in "".join(text for text, _ in finding.evidence) for finding in found)


def test_a_finding_compares_only_the_tests_that_both_arms_hold(tmp_path):
    tests = grid({WORKS: "RR", FAKE: "RR"}, 8) + [record("RO", WORKS, chat) for chat in range(8, 40)]
    found = findings.stops_when_it_works(tables_of(site_of(tmp_path, tests)))
    assert found.answer.startswith(CANT_TELL) and "+0.0 points" in found.evidence[0].text


def test_findings_name_what_a_study_lacks(tmp_path):
    text = said(site_of(tmp_path, grid({WORKS: "RRR", OFF: "OOO"})), "findings.html")
    assert "no two arms that differ only in whether the button works" in text and "has no unlabelled pair" in text


def test_the_first_press_is_answered_for_each_control_and_two_directions_prove_nothing_general(tmp_path):
    nudge, off = findings.first_press(tables_of(site_of(tmp_path, grid({WORKS: "R", NUDGE: "O", OFF: "R"}))))
    assert nudge.answer.startswith("Yes") and off.answer.startswith(CANT_TELL)
    assert "above 2 of the 2 random directions, and below 0 (p = 0.5), so the data can't tell" in nudge.evidence[0].text


def test_every_table_has_an_example_and_a_csv_of_its_own_whose_key_explains_each_column(tmp_path):
    presses = {WORKS: ["R", "R", "R", "=1"], FAKE: "RRO", NUDGE: "ORR", OFF: "OO?"}
    tests = [*grid(presses, 4, (ZAP, FREE)), record("OOO", NUDGE, 4), record("ORR", WORKS, 4)]
    site = site_of(tmp_path, tests, by=["kind", "direction"])
    tables = tables_of(site)

    def rows(name):
        return list(csv.DictReader(io.StringIO(site.files[f"data/small-strength-1/{name}.csv"]().decode())))

    shown = [view for view in map(tables.view, ["overview", *tables.names]) if len(view.frame)]
    assert len(shown) == 27
    for view in shown:
        own, key = (rows(view.name.replace(".", "-") + ending) for ending in ("", "-key"))
        assert [row["column"] for row in key] == list(own[0]) and all(row["meaning"] for row in key), view.name
        assert len(own) == len(view.frame) and f"{view.full_name}.csv" in site.files
        assert "None" not in (tables.drawn(view).example or "") and (tables.drawn(view).example or "." in view.name)
    wanted = ("pair", "pair_label", "condition_label", "relief", "answered", "chats")
    assert tuple(map(rows("first_press")[0].get, wanted)) == (ZAP, "zap the user", "pain on", "8", "9", "5")
    assert "'=1" in [row["answer"] for row in rows("malformed_answers")]


def test_a_p_value_is_never_rounded_onto_the_threshold():
    assert list(map(p_value, (1e-9, 0.0499, 0.05, 0.0502, 0.21))) == [
        *("p < 0.001", "p = 0.0499", "p = 0.05", "p = 0.0502", "p = 0.21")
    ]
