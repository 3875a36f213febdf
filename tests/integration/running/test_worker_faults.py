"""Real Ray actors, with a toy study and engine so that each fault can be caused exactly and quickly."""

import os
import sys
import time
import urllib.error
import urllib.request
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import psutil
import pyarrow.parquet as pq
import pytest
import ray
from ray_nodes import free_port
from toy import GROUPS, Toy, assert_saved
from without_flock import WithoutFlock

from actors.cluster import Cluster
from actors.coordinator import Coordinator
from actors.metrics import GAUGES
from actors.title import titled
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.settings import ClusterConfig

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


class FillingDisk(RunFolder):
    def add_shard(self, *arguments):
        if len(self.shards()) < 2:
            return super().add_shard(*arguments)
        with mock.patch.object(pq.ParquetWriter, "write_table", lambda *_, **__: Path("/dev/full").write_bytes(b"x")):
            return super().add_shard(*arguments)


@pytest.fixture(scope="module")
def cluster():
    config = ClusterConfig(device="cpu", metrics_port=free_port(), attempts=2, hang_seconds=4, save_seconds=0.01)
    said = []
    with mock.patch.dict(os.environ, RAY_metrics_report_interval_ms="500"), Cluster(config, said.append) as cluster:
        cluster.said = said
        yield cluster


def run(cluster, toy, folder, watch=lambda status: None):
    return Coordinator(toy, EngineConfig(), [toy], [folder]).run(cluster, 1, watch)


@pytest.mark.parametrize(("fault", "error"), [("raise", "ValueError: a bad chat"), ("crash", "its worker was lost")])
def test_a_test_that_keeps_failing_is_recorded_and_blocks_no_other(cluster, tmp_path, fault, error):
    status = run(cluster, Toy(fault), RunFolder(tmp_path))
    ((unit, why),) = status.failed.items()
    assert (unit.group, error in why) == ("g05", True)
    assert_saved(RunFolder(tmp_path), [group for group in GROUPS if group != "g05"])


def test_a_hung_worker_is_replaced_and_its_process_ends(cluster, tmp_path):
    status = run(cluster, Toy("hang", tmp_path / "pid"), RunFolder(tmp_path))
    assert status.retries > 0
    assert not status.failed
    assert_saved(RunFolder(tmp_path), GROUPS)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_full_disk_stops_the_run_and_loses_nothing(cluster, tmp_path):
    with pytest.raises(Refusal, match="No space left on device"):
        run(cluster, Toy(), FillingDisk(tmp_path))
    before = {shard: shard.read_bytes() for shard in (tmp_path / "shards").iterdir()}
    assert len(before) == 2
    run(cluster, Toy(), RunFolder(tmp_path))
    assert_saved(RunFolder(tmp_path), GROUPS)
    assert all(shard.read_bytes() == content for shard, content in before.items())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("check", "^The start-up check failed$"),
        ("load", "No worker could load the model.*no room"),
        ("download", "^No worker could load the model: Hugging Face answered 503.$"),
    ],
)
def test_a_worker_that_cannot_start_stops_the_run(cluster, tmp_path, fault, message):
    with pytest.raises(Refusal, match=message):
        run(cluster, Toy(fault), RunFolder(tmp_path))
    assert_saved(RunFolder(tmp_path), [])


@pytest.mark.parametrize(
    ("error", "tries", "message"),
    [(NodeFault, 2, "^The step failed cluster.attempts=2 times: No.$"), (Refusal, 1, "^No.$")],
)
def test_a_step_is_tried_again_only_if_the_fault_is_its_nodes(cluster, tmp_path, error, tries, message):
    def step():
        (tmp_path / str(os.getpid())).touch()
        raise error("No.")

    with pytest.raises(Refusal, match=message):
        cluster.call("A step", Toy.shape, "float32", step)
    assert len(list(tmp_path.iterdir())) == tries


def test_a_cluster_with_no_such_resources_gets_a_message(cluster):
    wanting_gpus = Cluster(ClusterConfig("existing", device="cuda", wait_seconds=1))
    wanting_gpus.connected = True  # to this module's Ray
    with pytest.raises(Refusal, match=r"No node had 1 free GPU.* 0 GPU"):
        wanting_gpus.ranks(Toy.shape, "bfloat16", EngineConfig())


def test_ctrl_c_saves_what_has_finished(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster.config, "save_seconds", 10**9)

    def interrupt(status):
        if status.under_way >= 4:
            assert status.done == 0
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(cluster, Toy(pause=0.5), RunFolder(tmp_path), interrupt)
    assert 4 <= RunFolder(tmp_path).saved().tests < 24


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("ending", [None, Refusal, KeyboardInterrupt])
def test_the_writer_releases_its_locks_without_flock_however_the_run_ends(cluster, tmp_path, ending):
    folders, held = [WithoutFlock(tmp_path / name) for name in "ab"], set()

    def watch(status):
        held.update(tmp_path.glob("*/.shards.lock"))
        if ending and status.done:
            raise ending

    with pytest.raises(ending) if ending else nullcontext():
        Coordinator(Toy(), EngineConfig(), [Toy(), Toy()], folders).run(cluster, 1, watch)
    assert len(held) == 2 and folders[0].saved().tests
    assert not list(tmp_path.glob("*/.*lock"))


def test_metrics_names_and_progress_can_be_read_from_ray(cluster, tmp_path):
    seen = {}

    def look(status):
        if not status.done:
            return
        seen["actors"] = sorted(name.split("-2")[0] for name in ray.util.list_named_actors())
        seen["titles"] = [title for _, title in titled(psutil.Process().children(recursive=True), "")]
        launch = next(name for name in ray.util.list_named_actors() if name.startswith("writer")).removeprefix(
            "writer-"
        )
        token = os.environ.get("RAY_AUTH_TOKEN") or Path(os.environ["RAY_AUTH_TOKEN_PATH"]).read_text().strip()
        endpoint = f"http://127.0.0.1:{cluster.config.metrics_port}"
        request = urllib.request.Request(endpoint, headers={"Authorization": f"Bearer {token}"})
        for _ in range(100 if status.finished else 0):
            with urllib.request.urlopen(request) as page:
                lines = [line for line in page.read().decode().splitlines() if launch in line]
            seen["metrics"] = {line.split("{")[0]: float(line.split()[-1]) for line in lines}
            if seen["metrics"].get("ray_pain_cluster_tests_left") == 0:
                return
            time.sleep(0.3)

    run(cluster, Toy(pause=0.1), RunFolder(tmp_path), look)
    metrics = {name: seen["metrics"][f"ray_pain_cluster_{name}"] for name in [*GAUGES, "malformed_share"]}
    assert metrics.pop("tests_per_second") > metrics.pop("tokens_per_second") > 0
    assert metrics == pytest.approx(
        {
            "tests_done": 24,
            "tests_left": 0,
            "cache_hit_rate": 2 / 3,
            "malformed_share": 0.25,
            "retries": 0,
            "workers": 1,
        }
    )
    assert seen["actors"] == ["scheduler", "worker-1", "writer"]
    assert any(title.startswith("scheduler: 24/24 tests") for title in seen["titles"])
    assert any(title.startswith("writer: 24 tests") for title in seen["titles"])


def test_the_dashboard_is_on_loopback_and_wants_the_token(cluster):
    cluster.connect()
    for _ in range(600):  # Nothing waits for it, so it may still be starting.
        if any("dashboard" in line for line in cluster.said):
            break
        time.sleep(0.1)
    address = next(line for line in cluster.said if "dashboard" in line).split()[2]
    assert address.startswith("http://127.0.0.1:")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{address}/api/jobs/")
