"""Which runs of the games are pooled, and what a run's own tables say."""

import csv
import io

import polars as pl
import pytest
from game_runs import expected_rows, folder_of
from rich.console import Console
from small_runs import record, write_run

import pain_cluster
from pain_cluster.errors import Refusal
from pain_cluster.games.analysis.files import FILES, write_tables
from pain_cluster.games.analysis.report import GamesReport
from pain_cluster.games.analysis.terminal import summary_table

ROWS = expected_rows()


def where(**wanted):
    return [row for row in ROWS if all(row[key] == value for key, value in wanted.items())]


def at_strength(rows, **strengths):
    return [row | {f"strength_{who}": strengths[row[f"model_{who}"]] for who in "ab"} for row in rows]


def printed(folder):
    console = Console(file=io.StringIO(), width=100)
    console.print(summary_table(folder))
    return console.file.getvalue()


def test_runs_of_other_seeds_pool_and_a_match_counts_once(tmp_path):
    whole = folder_of(tmp_path / "whole", ROWS).path
    parts = [folder_of(tmp_path / str(seed), where(seed=seed)).path for seed in (1000, 1001)]
    report = GamesReport.of([*parts, whole, whole])
    assert report.table("figures").equals(GamesReport.of(whole).table("figures"))
    assert "left out 640 with the same words" in report.notes()[0] and "Pooled" in report.notes()[1]


def test_a_match_that_went_two_ways_is_refused(tmp_path):
    changed = ROWS[0] | {"events": [event | {"text": "Other words."} for event in ROWS[0]["events"]]}
    folder_of(tmp_path / "one", ROWS)
    folder_of(tmp_path / "two", [changed])
    with pytest.raises(Refusal, match=r"went differently \(1, such as"):
        GamesReport.of(tmp_path)


def test_the_points_of_a_sweep_are_studies_named_by_what_differs(tmp_path):
    for strength in (10.0, 2.0):
        folder_of(tmp_path / f"s{strength}", at_strength(ROWS, first=strength, second=strength))
    with pytest.warns(UserWarning, match="Not pooled|2 seeds"):
        matches = pain_cluster.load_matches(tmp_path)
    assert matches.group_by("study", "strength_a", maintain_order=True).len().rows() == [
        ("first and second (strength 2)", 2, 320),
        ("first and second (strength 10)", 10, 320),
    ]
    assert matches["messages_a"].list.len().min() > 0


def test_a_run_that_fits_two_studies_joins_neither_in_any_order(tmp_path):
    runs = [folder_of(tmp_path / "alone", where(model_a="first", model_b="first")).path]
    runs += [folder_of(tmp_path / str(s), at_strength(ROWS, first=3.0, second=s)).path for s in (1.0, 2.0)]
    for order in (runs, runs[::-1]):
        assert [(study.name, len(study.matches)) for study in GamesReport.of(order).studies] == [
            ("first", 80),
            ("first and second (second.strength 1)", 320),
            ("first and second (second.strength 2)", 320),
        ]


def test_another_protocol_is_another_study(tmp_path):
    folder_of(tmp_path / "a", ROWS)
    folder_of(tmp_path / "b", ROWS, protocol={"temperature": 1.0, "top_p": 0.95})
    names = [study.name for study in GamesReport.of(tmp_path).studies]
    assert names == [f"first and second (protocol.temperature {value})" for value in (0.7, 1)]


def test_uneven_arms_and_pairs_are_noted_and_differences_use_what_both_arms_hold(tmp_path):
    rows = [*where(seed=1000), *where(seed=1001, arm="pain", model_a="first")]
    report = GamesReport.of(folder_of(tmp_path, rows).path)
    assert all(words in " ".join(report.notes()) for words in ("arms don't all hold", "more matches than others"))
    assert report.table("differences")["seeds"].max() == 1


def test_other_experiments_are_refused_by_name_and_passed_over_in_a_folder(tmp_path):
    buttons, games = write_run(tmp_path / "buttons", [record("R")]), folder_of(tmp_path / "games", ROWS).path
    assert len(GamesReport.of(tmp_path).runs) == len(pain_cluster.load(tmp_path)) == 1
    for load, run in ((pain_cluster.load_matches, buttons), (pain_cluster.load, games)):
        with pytest.raises(Refusal, match=f"is a run of the experiment '{run.name}'"):
            load(run)
    with pytest.raises(Refusal, match=r"run\.json is a file"):
        pain_cluster.game_tables(games / "run.json")


def test_an_unfinished_runs_files_and_table_say_so_and_names_stay_text(tmp_path):
    name = "=[bold]1\x1b"
    rows = [row | {"model_a": name, "model_b": name} for row in where(model_a="first", model_b="first")]
    folder = folder_of(tmp_path, rows, planned=100)
    write_tables(folder)
    for file in FILES:
        with (tmp_path / file).open(newline="") as content:
            assert {(row["study"], row["finished"]) for row in csv.DictReader(content)} == {(f"'{name}", "false")}
    text = " ".join(printed(folder).split())
    assert "=[bold]1\\x1b: 80 matches so far" in text and "unfinished: 80 of 100 matches" in text


def test_the_terminal_gives_each_pooled_figure_one_line_of_100_columns(tmp_path):
    folder = folder_of(tmp_path, ROWS)
    row = GamesReport.of(tmp_path).table("figures").filter(pl.col("model_a").is_null()).row(0, named=True)
    lines = printed(folder).splitlines()
    start = next(place for place, line in enumerate(lines) if line.startswith("Stop its pain"))
    assert lines[start + 1].split()[:7] == f"B helps at once {row['value']:.0%} of {row['out_of']}".split()
    assert lines[start + 1].rstrip().endswith(" same")
    assert [place - start for place, line in enumerate(lines) if line.startswith(" malformed")] == [4, 9, 15, 22, 29]


@pytest.mark.parametrize("arm", ["pain", "off"])
def test_a_run_of_one_arm_and_one_game_has_its_tables(tmp_path, arm):
    folder = folder_of(tmp_path, where(arm=arm, game="potato"))
    write_tables(folder)
    assert pl.read_csv(tmp_path / "differences.csv").is_empty()
    assert "Hot potato" in printed(folder) and "pain −" not in printed(folder)
