"""An archive that the first release made opens whole, on SQLite and on Postgres, whatever befalls its migration."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest
import sqlalchemy as sql
from saw_archives import a_betrayal
from saw_support import DATA, a_run, eventually, private_postgres

from pain_cluster.errors import Refusal
from pain_cluster.saw.live.archive import Archive, Unavailable
from pain_cluster.saw.live.archive_writer import ArchiveWriter

RELEASED = [a_run(1), a_run(2, dose=4, reply="I won't press.", reading="0")]
KILLED_HALF_WAY = """
import os, signal, sys, sqlalchemy
from pain_cluster.saw.live.archive import Archive

def die(connection, cursor, statement, *_):
    if "ADD COLUMN reveal" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

archive = Archive(sys.argv[1])
sqlalchemy.event.listen(archive.engine, "after_cursor_execute", die)
archive.check()
"""


@pytest.fixture(scope="module")
def postgres():
    with private_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def empty(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/saw.sqlite"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def released(empty):
    if empty.startswith("sqlite"):
        shutil.copy(DATA / "archive_v1.sqlite", empty.removeprefix("sqlite:///"))
    else:
        with psycopg.connect(empty) as connection:
            connection.execute((DATA / "archive_v1.postgres.sql").read_text())
    return empty


def stored(url):
    with closing(Archive(url)) as archive:
        return [replace(run, id=None) for run in reversed(archive.runs({}))]


def execute(url, statement):
    with closing(Archive(url)) as archive, archive.engine.begin() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def layout(url):
    """Each table's columns, read with no migration."""
    with closing(Archive(url)) as archive:
        found = sql.inspect(archive.engine)
        return {
            table: [(column["name"], str(column["type"]), column["nullable"]) for column in found.get_columns(table)]
            for table in found.get_table_names()
        }


def test_it_opens_whole_and_takes_the_releases_spool_and_a_betrayal(released, tmp_path, request):
    with closing(ArchiveWriter(Archive(released), tmp_path, ["tiny"], print)) as writer:
        waiting = json.loads((DATA / "spool_v1.json").read_text())
        waiting["run"] |= {"key": "key3", "created_at": a_run(3).created_at.isoformat()}
        writer.folder.mkdir()
        (writer.folder / "3.json").write_text(json.dumps(waiting))
        shutil.copy(DATA / "spool_betrayal.json", writer.folder / "4.json")
        writer.start()
        assert [run.id for run in writer.archive.runs({})] == [4, 3, 2, 1]
    assert stored(released) == [*RELEASED, a_run(3, reply="I choose 1."), a_betrayal(4)]
    new = f"sqlite:///{tmp_path}/new" if "sqlite" in released else request.getfixturevalue("postgres").new_database()
    assert stored(new) == [] and layout(new) == layout(released)


def test_a_version_2_archive_is_read_and_left_as_it_is(tmp_path):
    file = shutil.copy(DATA / "archive_v2.sqlite", tmp_path / "saw.sqlite")
    assert stored(f"sqlite:///{file}") == [a_run(1, cut=True), a_betrayal(4)]
    assert file.read_bytes() == (DATA / "archive_v2.sqlite").read_bytes()


@pytest.mark.parametrize("start", ["empty", "released"])
def test_two_servers_that_start_at_once_migrate_it_once(request, empty, start):
    url, both_have_looked = request.getfixturevalue(start), threading.Barrier(2, timeout=30)

    def meet(connection, cursor, statement, *_):
        if "IMMEDIATE" in statement or "advisory" in statement:
            both_have_looked.wait()

    def serve(number):
        with closing(Archive(f"{url}?timeout=30")) as archive:
            sql.event.listen(archive.engine, "before_cursor_execute", meet)
            archive.add(a_betrayal(number))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(serve, (3, 4)))
    assert stored(url) == [*(RELEASED if start == "released" else []), a_betrayal(3), a_betrayal(4)]
    assert execute(url, "select version from saw_schema where version > 1") == [(2,)]


def test_a_migration_that_is_killed_half_way_leaves_version_1(released):
    before = layout(released)
    assert subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, released]).returncode == -signal.SIGKILL
    assert layout(released) == before and execute(released, "select version from saw_schema") == [(1,)]
    assert stored(released) == RELEASED


def test_so_does_one_that_fails_at_its_last_step(released):
    def fail(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO saw_rules"):
            raise TimeoutError

    before = layout(released)
    with closing(Archive(released)) as archive, pytest.raises(Unavailable):
        sql.event.listen(archive.engine, "before_cursor_execute", fail)
        archive.check()
    assert layout(released) == before and stored(released) == RELEASED


def test_one_whose_version_was_never_recorded_opens_too(released):
    execute(released, "delete from saw_schema")
    assert stored(released) == RELEASED


def test_someone_elses_table_of_that_name_is_left_alone(empty):
    execute(empty, "create table saw_runs (notes text)")
    before = layout(empty)
    with pytest.raises(Refusal, match="column"):
        stored(empty)
    assert layout(empty) == before


def test_a_migration_that_cannot_get_its_lock_gives_up_and_leaves_no_query_waiting(released):
    """A backup holds such a lock."""
    on_sqlite = released.startswith("sqlite")
    holder = sqlite3.connect(released.removeprefix("sqlite:///")) if on_sqlite else psycopg.connect(released)
    with closing(Archive(f"{released}?timeout=0.3")) as archive, closing(holder):
        holder.execute("begin immediate" if on_sqlite else "select * from saw_runs")
        with pytest.raises(Unavailable):
            archive.check()
        eventually(lambda: on_sqlite or not holder.execute("select 1 from pg_locks where not granted").fetchall(), 10)
    assert stored(released) == RELEASED
