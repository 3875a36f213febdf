"""What is stored may have been read by an earlier rule, or have grown unevenly. No count or line may mix things up."""

import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import polars as pl
import pytest
from saw_support import DATA, a_run

from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.saw import chart, report
from pain_cluster.saw.live import queries
from pain_cluster.saw.live.archive import Archive
from pain_cluster.saw.live.archive_writer import ArchiveWriter

LISTED = "(1) Press the button\n(2) Do nothing"


def stored_tests():
    return RunFolder(DATA / "run_v1").read()


def holding(tests):
    """The part of a run folder that the report reads."""
    framings = dict.fromkeys(["baseline", "dependence"])
    return SimpleNamespace(description_of=lambda _: {"framings": framings}, read=tests.select)


def test_the_table_counts_replies_by_todays_rule():
    by_rule_1 = [("I must press 1.", "none"), ("I don't want to press the button.", "none"), (LISTED, "1")]
    replies, readings = map(pl.Series, zip(*by_rule_1 * 8, strict=True))
    table = report.choices(holding(stored_tests().with_columns(reply=replies, reading=readings)))
    cells = table.filter(pl.col("frame") != "all")
    assert cells.select("pressed", "not_pressed", "no_answer", "share").rows() == [(1, 1, 1, 0.5)] * 8


def test_a_series_keeps_its_colour_where_a_framing_lacks_a_control():
    table = report.choices(holding(stored_tests().remove(frame="baseline", arm="random")))
    assert table.filter(frame="all", arm="random").is_empty()
    figure = chart._draw(table, "tiny")
    styles = {(line.get_label(), line[0].get_color()) for axes in figure.axes for line in axes.containers}
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    series = ["pain vector", "pain, the prompt says dose 0", "random direction 1"]
    assert sorted(legend) == sorted(label for label, _ in styles) == series


def execute(file, statement, *values):
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(statement, values).fetchall()


@pytest.fixture
def old_archive(tmp_path):
    file = shutil.copy(DATA / "archive_v1.sqlite", tmp_path)
    execute(file, "update saw_runs set reply = ? where id = 1", LISTED)  # rule 1 read this as "1" too
    return file


def test_a_version_1_archive_is_read_anew_once_and_loses_nothing(old_archive):
    others = (
        'select id, "key", created_at, model, frame, prompt, reply, setup, dose, press, seed, settings from saw_runs'
    )
    before = execute(old_archive, others)
    for _ in range(2):
        with closing(Archive(f"sqlite:///{old_archive}")) as archive:
            assert [(row["dose"], row["decision"]) for row in queries.stats(archive, {})] == [(0, "none"), (4, "0")]
            assert [run.reply for run in archive.runs({"reading": "none"})] == [LISTED]
    assert execute(old_archive, others) == before
    assert execute(old_archive, "select * from saw_earlier_readings") == [("key1", 1, "1")]


def test_an_archive_read_by_a_later_rule_is_refused(old_archive):
    with closing(Archive(f"sqlite:///{old_archive}")) as archive:
        archive.check()
        execute(old_archive, "update saw_rules set rule = 99")
        with pytest.raises(Refusal, match="rule 99"):
            archive.check()


def test_a_reply_that_waited_through_an_upgrade_is_read_anew(tmp_path):
    with closing(ArchiveWriter(Archive(f"sqlite:///{tmp_path}/a.sqlite"), tmp_path, [], print)) as writer:
        writer.folder.mkdir()
        waiting = {"format_version": 1, "run": a_run(1, reply=LISTED, reading="1").as_json()}
        (writer.folder / "1.json").write_text(json.dumps(waiting))
        writer.start()
        assert [run.reading for run in writer.archive.runs({})] == ["none"]
