"""An `s3://` out loses no saved test, repeats none, and takes one launch at a time."""

import pickle
import uuid
from pathlib import Path

import pytest
from few_rows import add, fill
from stand_in_store import store

from actors.submit.settings import copy_stored_runs
from jobs.export import ExportConfig
from jobs.shared.values import validated
from pain_cluster.errors import Refusal
from pain_cluster.results.bucket import Bucket
from pain_cluster.results.bucket_lock import BucketLock
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.stored_folder import StoredFolder


@pytest.fixture(scope="module", autouse=True)
def _store():
    with store():
        yield


@pytest.fixture
def url():
    return f"s3://runs/{uuid.uuid4().hex}/my run"


@pytest.fixture
def machine(url, tmp_path):
    """Each call gives the run as a machine that has never seen it does."""

    def fresh():
        folder = StoredFolder(url, tmp_path / uuid.uuid4().hex)
        folder.lock.stale_seconds = 3
        return folder

    return fresh


def test_a_shard_is_in_the_store_when_the_writer_returns(machine, url, monkeypatch):
    folder = machine()
    with folder.locked():
        sent = pickle.dumps(folder)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):  # a writer has the cluster's environment
            monkeypatch.delenv(name)
        shard = add(pickle.loads(sent), "a")
        assert Bucket(url).names() == [f"shards/{shard.name}"]


def test_nodes_that_share_a_home_folder_keep_their_copies_apart(url, tmp_path, monkeypatch):
    killed = StoredFolder(url, tmp_path)
    with RunFolder(killed.path).locked():  # as it is left where there is no flock
        monkeypatch.setattr("socket.gethostname", lambda: "another-node")
        assert fill(StoredFolder(url, tmp_path), "a").saved().groups == {"a"}


def test_a_fresh_machine_resumes_and_finishes(machine, url):
    fill(machine(), "a", "b")
    second = machine()
    with second.locked():
        assert second.saved().groups == {"a", "b"}
        with pytest.raises(Refusal, match=f"^{url} was made with other settings: strength was 1"):
            second.require_identity({"strength": 2})
        add(second, "c")
        second.merge()
        second.describe(complete=True)
    second.add_file("table.csv", b"table")
    config = ExportConfig(run=url, to="log.jsonl")
    copy_stored_runs([config])
    copy = RunFolder(config.run)
    assert copy.results_file.exists() and copy.description()["complete"] and (copy.path / "table.csv").exists()
    assert copy.read()["test"].to_list() == ["a", "b", "c"]


def test_a_shard_that_the_store_refused_is_not_counted(machine, monkeypatch):
    folder = fill(machine(), "a")
    with folder.locked(), monkeypatch.context() as patch:
        put = Bucket("s3://no-such-bucket/run").put
        patch.setattr(folder.bucket, "put", put)
        with pytest.raises(Refusal, match="Can't write to s3://"):
            add(folder, "b")
        assert folder.saved().groups == {"a"}


def test_a_damaged_shard_is_named_in_the_store_and_restored_once_deleted(machine, url):
    folder = fill(machine(), "a", "b")
    with folder.locked():
        folder.merge()
    damaged = f"shards/{folder.shards()[0].name}"
    Bucket(url).put(damaged, Path(__file__))
    with folder.locked(), pytest.raises(Refusal, match=f"^{url}/{damaged} is damaged"):
        folder.saved()
    Bucket(url).delete(damaged)
    with folder.locked():
        assert (len(folder.saved().in_shards), folder.saved().tests) == (1, 2)
        folder.withdraw_results()
    assert "results.parquet" not in Bucket(url).names()
    with folder.locked():
        assert folder.saved().in_shards == {"a", "b"}


def test_a_second_launch_is_refused_while_the_first_lives(machine):
    with machine().locked(), pytest.raises(Refusal, match="Another launch is writing to s3://"), machine().locked():
        pass


def test_a_dead_launchs_lock_is_taken_over_and_its_writer_shut_out(machine, url):
    dead, second = machine(), machine()
    dead.lock._acquire(print)  # and never renewed
    with second.locked(), pytest.raises(Refusal, match="Another launch has taken over"):
        add(dead, "a")
    assert Bucket(url).names() == []


def test_of_two_launches_that_both_saw_no_lock_one_loses(url, monkeypatch):
    first, second = BucketLock(Bucket(url)), BucketLock(Bucket(url))
    first._acquire(print)
    monkeypatch.setattr(second, "_holder", lambda: None)
    with pytest.raises(Refusal, match="Another launch is writing"):
        second._acquire(print)
    first.require_held()


def test_a_store_without_conditional_writes_is_refused(url, monkeypatch):
    lock = BucketLock(Bucket(url))
    put = lock.bucket.client.put_object
    monkeypatch.setattr(lock.bucket.client, "put_object", lambda IfNoneMatch, **rest: put(**rest))
    with pytest.raises(Refusal, match="ignores conditional writes"):
        lock._acquire(print)


@pytest.mark.parametrize("url", ["gs://runs/a", "s3://runs", "s3://runs/../a", "s3:///a", "s3://no-such-bucket/a"])
def test_a_bad_address_is_named(url, tmp_path):
    with pytest.raises(Refusal, match=url), StoredFolder(url, tmp_path).locked():
        pass


def test_only_out_writes_to_a_store(url):
    with pytest.raises(Refusal, match="to must be a local path"):
        validated(ExportConfig, {"run": "run", "to": url})
    with pytest.raises(Refusal, match="holds no run"):
        copy_stored_runs([ExportConfig(run=url, to="log.jsonl")])
