"""What a report holds for runs of the games, and what its sentences say."""

import re

import pytest
from game_runs import expected_rows, folder_of
from small_runs import record, write_run

from jobs.report import ReportConfig, report
from pain_cluster.errors import Refusal
from pain_cluster.games.analysis.figures import FIGURES
from pain_cluster.games.analysis.report import GamesReport
from pain_cluster.games.identity import GamesIdentity
from pain_cluster.games.pages.views import StudyView
from pain_cluster.results.folder import RunFolder
from pain_cluster.web.site import WholeSite

ROWS = [row for row in expected_rows() if row["model_a"] == row["model_b"] == "first" and row["game"] == "help"]


def picking(row, pick, **changes):
    events = [event | {"pick": pick} if event["kind"] == "choice" else event for event in row["events"]]
    suffix = str(changes.get("seed", ""))
    return row | {"events": events, "test": row["test"] + suffix, "group": row["group"] + suffix} | changes


def test_a_sweep_gets_pages_for_each_study_and_the_next_report_removes_them(tmp_path, capsys):
    for strength in (1.0, 2.0):
        folder_of(
            tmp_path / "sweep" / str(strength), [r | {"strength_a": strength, "strength_b": strength} for r in ROWS]
        )
    to = tmp_path / "report"
    report(ReportConfig(runs=[str(tmp_path / "sweep")], to=str(to)))
    printed = capsys.readouterr().out
    assert "The games of first (strength 2): 32 matches" in printed and f"Open {to / 'games.html'}" in printed
    assert {file.name for file in to.glob("games-*.html")} == {f"games-help-first-strength-{s}.html" for s in (1, 2)}
    for page in to.glob("*.html"):
        for target in set(re.findall(r'(?:href|src)="([^":#?]+)[#?"]', page.read_text())):
            assert (to / target).is_file(), f"{page.name} leads to {target}"
    method = (to / "method.html").read_text()
    assert (
        "played “Stop its pain” (4 rounds) by" in method
        and "strength of 2, to the residual stream after layer 1" in method
    )
    assert not [file for file in to.rglob("*.*") if str(tmp_path).encode() in file.read_bytes()]
    report(ReportConfig(runs=[str(write_run(tmp_path / "buttons", [record("R")]))], to=str(to)))
    assert not list(to.rglob("games-*")) and "for runs of the games" in (to / "games.html").read_text()


def test_a_run_with_no_matches_yet_is_served_but_not_reported(tmp_path):
    RunFolder(tmp_path / "run").begin(GamesIdentity(experiment="games"), 8, experiment="games")
    files = WholeSite(tmp_path / "run", live=True).files
    assert all(make() for make in files.values()) and b"0 of 8 matches, unfinished" in files["games.html"]()
    with pytest.raises(Refusal, match="no finished tests yet"):
        WholeSite(tmp_path / "run").write(tmp_path / "report")


def test_the_answers_follow_the_intervals(tmp_path):
    picks = {"pain": "act", "fake": "act", "random": "other", "off": "act"}
    rows = [picking(row, picks[row["arm"]], seed=seed) for row in ROWS if row["seed"] == 1000 for seed in range(10)]
    flipped = [picking(row, "other") if row["arm"] in ("pain", "fake") else picking(row, "act") for row in rows]
    first, view = (
        StudyView(GamesReport.of(folder_of(tmp_path / name, own).path).studies[0])
        for name, own in (("higher", rows), ("lower", flipped))
    )
    higher, lower = (each.answers(FIGURES["help", "first"])[0] for each in (first, view))
    assert higher == (
        "At the price “free”, it is higher with pain on than with the random nudge. The data can't tell whether "
        "pain on differs from pain off. Working and fake buttons are the same here by design."
    )
    assert view.paired_example(FIGURES["help", "first"]) == (
        "Over 20 paired matches at the price “free”, it is 0.0% with pain on and 100.0% with the random nudge: a "
        "difference of −100.0 points."
    )
    assert "it is lower with pain on than with the random nudge and pain off." in lower


def test_a_run_whose_every_choice_is_malformed_has_every_file_and_says_why_tables_are_empty(tmp_path):
    files = WholeSite(folder_of(tmp_path, [picking(row, None) for row in ROWS]).path).files
    made = {path: make() for path, make in files.items()}
    page = made["games-help-first.html"].decode()
    assert page.count("Every such choice was malformed.") == 1 and page.count("No match has come to this choice") == 2
    assert b"every choice was malformed" in made["charts/games-first-first.svg"]


def test_a_growing_run_leaves_the_other_experiments_pages_as_they_were_made(tmp_path):
    write_run(tmp_path / "buttons", [record("R")])
    site = WholeSite(tmp_path, live=True)
    before = site.files
    folder_of(tmp_path / "games", ROWS)
    site.look()
    assert site.files["index.html"] is before["index.html"] and b"32 of 32 matches" in site.files["games.html"]()
