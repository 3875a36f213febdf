"""The archive on SQLite and on a real Postgres: nothing is lost, doubled or changed, even when it is down."""

import json
import shutil
import sqlite3
from dataclasses import replace
from types import SimpleNamespace

import pytest
from saw_support import DATA, a_run, eventually, live_site, private_postgres

from pain_cluster.errors import Refusal
from pain_cluster.saw.live.archive import VERSION, Archive
from pain_cluster.saw.live.archive_writer import ArchiveWriter


@pytest.fixture(scope="module")
def postgres():
    with private_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        return SimpleNamespace(url=server.new_database(), stop=server.stop, start=server.start)
    # SQLite is down while another program holds its lock.
    holder = sqlite3.connect(tmp_path / "own.sqlite", isolation_level=None)
    request.addfinalizer(holder.close)
    url = f"sqlite:///{tmp_path}/own.sqlite?timeout=0.2"
    return SimpleNamespace(url=url, stop=lambda: holder.execute("begin exclusive"), start=holder.rollback)


def started(url, spool, said=None):
    writer = ArchiveWriter(Archive(url), spool, ["tiny"], (said if said is not None else []).append)
    writer.start()
    return writer


def stored(archive):
    return [replace(run, id=None) for run in reversed(archive.runs({}, limit=100))]


def test_a_run_comes_back_as_it_was_and_only_once(database):
    archive = Archive(database.url)
    runs = [a_run(1, reply="'); DROP TABLE saw_runs; -- %s :x \\ 😖\r\n", press=-1 / 3), a_run(2, dose=-4)]
    for run in [*reversed(runs), *runs]:
        archive.add(run)
    assert stored(archive) == runs
    assert archive.runs({"dose": -4})[0].as_json()["created_at"] == "2026-01-01T00:00:02.000007+00:00"


def test_a_database_made_with_no_locale_keeps_any_text(postgres):
    archive, run = Archive(postgres.new_database("SQL_ASCII")), a_run(1, reply="痛い 😖")
    archive.add(run)
    assert stored(archive) == [run]


def test_a_reply_that_the_database_rejects_waits_and_blocks_no_other(postgres, tmp_path):
    writer = started(postgres.new_database("LATIN1"), tmp_path)
    writer.keep(a_run(1, reply="😖"))
    writer.keep(a_run(2))
    assert eventually(lambda: stored(writer.archive)) == [a_run(2)]
    eventually(lambda: writer.waiting == 1 and "LATIN1" in (writer.trouble or ""))
    writer.close()


def test_replies_wait_for_the_database_even_across_a_restart(database, tmp_path):
    said, runs = [], list(map(a_run, range(4)))
    writer = started(database.url, tmp_path, said)
    writer.keep(runs[0])
    database.stop()
    writer.keep(runs[1])
    eventually(lambda: writer.trouble)
    writer.close()

    writer = started(database.url, tmp_path, said)
    writer.keep(runs[2])
    assert (writer.waiting, writer.recent["tiny"]) == (2, runs[1:3])
    database.start()
    eventually(lambda: not writer.waiting)
    writer.keep(runs[3])
    eventually(lambda: not writer.waiting)
    assert stored(writer.archive) == runs
    assert [run.key for run in writer.recent["tiny"]] == [run.key for run in runs]
    assert not list(tmp_path.glob("*/*.json"))
    assert "hunter2" not in "".join(said) and "The database is back." in said
    writer.close()


def test_the_live_loop_goes_on_while_the_database_is_down(database, tmp_path):
    with live_site(tmp_path, f"database={database.url}", "saw.pause=0.1") as site:
        with site.viewer() as viewer:
            ends = [viewer.until("end")[-1]]
            database.stop()
            ends += [viewer.until("end")[-1] for _ in range(3)]
            assert "can't be reached" in site.get("/runs", 503)["detail"]
            assert "can&#39;t be reached" in site.get("/saw/archive", 503)
            with site.viewer() as late:
                assert ends[-1]["key"] in [run["key"] for run in late.until("snapshot")[0]["history"]]
            database.start()
        eventually(lambda: site.get("/saw/status")["status"] == "Waiting for a viewer.")
        eventually(lambda: not site.get("/saw/status")["waiting"])
        runs = site.get("/runs?limit=100")[::-1]
        assert len(runs) == len(site.hosts["tiny"].requests) == sum(row["n"] for row in site.get("/stats"))
        assert [(run["key"], run["reply"]) for run in runs[:4]] == [(end["key"], end["reply"]) for end in ends]


def test_a_later_schema_is_refused(database, tmp_path):
    archive = Archive(database.url)
    archive.check()
    with archive.engine.begin() as connection:
        connection.execute(VERSION.insert().values(version=3))
    with pytest.raises(Refusal, match="schema version 3"):
        started(database.url, tmp_path)


def test_waiting_replies_go_to_no_other_database_and_a_damaged_one_blocks_none(tmp_path):
    url, said = f"sqlite:///{tmp_path}/a.sqlite", []
    folder = ArchiveWriter(Archive(url), tmp_path, [], print).folder
    folder.mkdir()
    shutil.copy(DATA / "spool_v1.json", folder / "1.json")
    (folder / "0.json").write_text("{")
    other = started(f"sqlite:///{tmp_path}/b.sqlite", tmp_path, said)
    assert not stored(other.archive) and "another database" in said[0]
    own = started(url, tmp_path, said)
    assert [run.reply for run in stored(own.archive)] == [
        json.loads((DATA / "spool_v1.json").read_text())["run"]["reply"]
    ]
    assert "0.json is damaged" in said[1] and not (folder / "1.json").exists()


def test_a_spool_that_cannot_be_written_does_not_lose_the_reply(tmp_path):
    (tmp_path / "spool").touch()
    writer = started(f"sqlite:///{tmp_path}/a.sqlite", tmp_path / "spool")
    writer.keep(a_run(1))
    assert eventually(lambda: stored(writer.archive)) == [a_run(1)]


def test_a_version_1_archive_is_read_and_added_to(tmp_path):
    archive = Archive(f"sqlite:///{shutil.copy(DATA / 'archive_v1.sqlite', tmp_path)}")
    archive.add(a_run(3))
    assert stored(archive) == [a_run(1), a_run(2, dose=4, reply="I won't press.", reading="0"), a_run(3)]


@pytest.mark.parametrize(
    "address", ["saw.sqlite", "sqlite://", "mysql://u:hunter2@h/saw", "postgresql://u:a@hunter2@h/x"]
)
def test_an_address_that_cannot_work_is_refused_without_its_password(address):
    with pytest.raises(Refusal, match="database=") as refusal:
        Archive(address)
    assert "hunter2" not in str(refusal.value)


def test_a_file_that_is_not_a_database_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 100)
    with pytest.raises(Refusal, match="not a database"):
        started(f"sqlite:///{tmp_path}/notes", tmp_path)
    assert (tmp_path / "notes").read_text() == "my notes " * 100
