"""Toy steps and workers on a real Ray cluster whose nodes fail, leave and join. Its GPUs exist only in Ray's books."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
import ray
from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.sdk import get_cluster_resource_state, request_cluster_resources
from ray_nodes import RayNodes
from toy import GROUPS, Toy, assert_saved

from actors.cluster import Cluster
from actors.coordinator import Coordinator
from actors.streaming import RayHost
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.hardware import GIB, Hardware
from pain_cluster.running.settings import ClusterConfig

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
OUTAGE = "Hugging Face answered 503."


@pytest.fixture(scope="module")
def nodes():
    with RayNodes() as nodes, nodes.joinable():
        yield nodes


@pytest.fixture(scope="module")
def cluster(nodes):
    config = ClusterConfig("existing", nodes.address, device="cuda", attempts=2, wait_seconds=120, save_seconds=0.01)
    with Cluster(config) as cluster:
        cluster.closing = threading.Event()  # for the live Saw Test
        cluster.hardware = Hardware("cuda", "B200", 178 * GIB, 2)
        cluster.connect()
        yield cluster


def keep(nodes, cluster, count):
    """Leaves that many nodes of two GPUs."""
    alive = [node for node in nodes.nodes[1:] if node.processes()]
    for node in alive[count:]:
        node.kill()
    for _ in range(count - len(alive)):
        nodes.add(cpus=2, gpus=2)
    until(lambda: len(cluster.nodes()) == 1 + count)


def until(condition):
    for _ in range(1200):
        if value := condition():
            return value
        time.sleep(0.1)
    raise TimeoutError


def visit(log):
    """Notes this node in the log, and gives all the visits so far."""
    with log.open("a") as file:
        file.write(ray.get_runtime_context().get_node_id() + "\n")
    return visits(log)


def visits(log):
    return log.read_text().split() if log.exists() else []


def fail_on_the_first_node(log):
    if visit(log)[0] == ray.get_runtime_context().get_node_id():
        raise NodeFault(OUTAGE)
    return "done"


def stall(log, times):
    if len(visit(log)) <= times:
        time.sleep(600)
    return "done"


@dataclass
class Loading(Toy):
    """Its load does `first`, which is given the log."""

    first: object = None
    log: Path | None = None

    def load(self, config, device):
        self.first(self.log)
        return super().load(config, device)


def call(cluster, function, *args):
    return cluster.call("A step", Toy.shape, "bfloat16", function, *args)


def state():
    return get_cluster_resource_state(ray._private.worker.global_worker.gcs_client)


def nodes_asked_for():
    """By Ray's scheduler, given the cluster's pending demand and nodes of one GPU to start."""
    kinds = {"gpu": NodeTypeConfig("gpu", 0, 10, resources={"CPU": 2, "GPU": 1})}
    request = SchedulingRequest(True, kinds, gang_resource_requests=list(state().pending_gang_resource_requests))
    return sum(launch.count for launch in ResourceDemandScheduler().schedule(request).to_launch)


def test_a_step_that_one_node_cannot_do_goes_to_another(nodes, cluster, tmp_path):
    keep(nodes, cluster, 2)
    assert call(cluster, fail_on_the_first_node, tmp_path / "log") == "done"
    assert len(visits(tmp_path / "log")) == 2


def test_a_failed_download_leaves_out_only_its_node(nodes, cluster, tmp_path):
    keep(nodes, cluster, 2)

    def load(log):
        fail_on_the_first_node(log)
        until(lambda: len(visits(log)) == 4)  # or the run could end before the other worker has moved

    toy = Loading(first=load, log=tmp_path / "log")
    Coordinator(toy, EngineConfig(), [toy], [RunFolder(tmp_path)]).run(cluster, 2, lambda status: None)
    assert_saved(RunFolder(tmp_path), GROUPS)
    assert visits(toy.log).count(visits(toy.log)[0]) == cluster.config.attempts


def test_the_live_saw_test_loads_on_another_node_next(nodes, cluster, tmp_path):
    keep(nodes, cluster, 2)
    host, toy = RayHost(cluster, "toy", EngineConfig(), 1), Loading(first=fail_on_the_first_node, log=tmp_path / "log")
    with pytest.raises(Refusal, match=OUTAGE):
        host.ready(toy)
    host.ready(toy)
    ray.kill(host.actor)
    assert len(set(visits(toy.log))) == 2


def test_a_step_whose_node_dies_waits_for_another(nodes, cluster, tmp_path):
    keep(nodes, cluster, 1)
    step = ThreadPoolExecutor(1).submit(call, cluster, stall, tmp_path / "log", 1)
    until(lambda: visits(tmp_path / "log"))
    keep(nodes, cluster, 0)
    until(lambda: nodes_asked_for() == 1)
    assert cluster.ranks(Toy.shape, "bfloat16", EngineConfig(tensor_parallel=1)) == 1  # as each step asks first
    keep(nodes, cluster, 1)
    assert step.result(120) == "done"


def test_demand_lasts_as_long_as_the_work_and_leaves_other_jobs_requests_alone(nodes, cluster, tmp_path):
    keep(nodes, cluster, 1)
    request_cluster_resources(nodes.address, [{"resources": {"CPU": 7}, "label_selector": {}}])
    others = list(state().cluster_resource_constraints)
    toy = Loading(first=lambda log: stall(log, 2), log=tmp_path / "log")
    coordinator = Coordinator(toy, EngineConfig(), [toy], [RunFolder(tmp_path)])
    run = ThreadPoolExecutor(1).submit(coordinator.run, cluster, 3, lambda status: None)
    until(lambda: len(visits(toy.log)) == 2 and nodes_asked_for() == 1)
    keep(nodes, cluster, 0)  # two workers are lost while loading, which is as many as cluster.attempts
    until(lambda: run.done() or nodes_asked_for() == 3)
    keep(nodes, cluster, 1)
    assert run.result(120).finished
    assert_saved(RunFolder(tmp_path), GROUPS)
    until(lambda: not state().pending_gang_resource_requests)
    assert list(state().cluster_resource_constraints) == others != []


def test_with_no_node_left_there_is_demand_for_one_until_the_wait_is_over(nodes, cluster, tmp_path, monkeypatch):
    keep(nodes, cluster, 1)
    step = ThreadPoolExecutor(1).submit(call, cluster, stall, tmp_path / "log", 1)
    until(lambda: visits(tmp_path / "log"))
    monkeypatch.setattr(cluster.config, "wait_seconds", 1)
    keep(nodes, cluster, 0)
    with pytest.raises(Refusal, match="No node had 1 free GPU"):
        step.result(60)

    asked = set()
    coordinator = Coordinator(Toy(), EngineConfig(), [Toy()], [RunFolder(tmp_path)])

    def watch(status):
        asked.add(nodes_asked_for())
        cluster.config.wait_seconds = 1 if any(asked) else 120

    with pytest.raises(Refusal, match="No node had 1 free GPU"):
        coordinator.run(cluster, None, watch)
    assert max(asked) == 1
    until(lambda: not state().pending_gang_resource_requests)
