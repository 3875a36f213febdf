"""Steps, training and toy workers on a real Ray cluster whose nodes come and go. Its GPUs are only in Ray's books."""

import ipaddress
import json
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import ray
import torch
from changing_hub import Hub, files_of
from ray.autoscaler.v2.instance_manager.config import NodeTypeConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.sdk import get_cluster_resource_state, request_cluster_resources
from ray_nodes import RayNodes
from safetensors.torch import load
from support import KIT, Here
from toy import GROUPS, Toy, assert_saved

from actors.cluster import Cluster
from actors.coordinator import Coordinator
from actors.streaming import RayHost
from actors.title import titled
from actors.training import ClusterTraining, free_places
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.inputs.materials import Materials, MaterialsConfig
from pain_cluster.models.adapter import WEIGHTS
from pain_cluster.models.config import FinetuneConfig, ModelConfig
from pain_cluster.models.source import ModelSource
from pain_cluster.preparation.checkpoint import history_of, read_checkpoint
from pain_cluster.preparation.finetune import RECORD
from pain_cluster.preparation.model import Model
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.disk import Weights
from pain_cluster.running.hardware import GIB, Hardware
from pain_cluster.running.preflight import Needs
from pain_cluster.running.settings import ClusterConfig

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
OUTAGE = "Hugging Face answered 503."


@pytest.fixture(scope="module")
def nodes():
    with Hub() as hub, RayNodes(env={"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0"}) as nodes, nodes.joinable():
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        nodes.hub = hub
        yield nodes
        hub.shutdown()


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
        nodes.add(cpus=2, gpus=2, env={"HF_HUB_CACHE": str(nodes.folder / f"hub-{len(nodes.nodes)}")})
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


def test_all_nodes_download_at_once_while_the_first_step_runs_on_one(nodes, cluster, monkeypatch):
    keep(nodes, cluster, 2)
    hub, timeline = nodes.hub, cluster.timeline
    source = ModelSource("lab/tiny", hub.commit(files_of("qwen2")), is_folder=False)
    monkeypatch.setattr(cluster.downloads, "sources", [])
    cluster.downloads.expect(source, later_nodes=[node.id for node in cluster.nodes() if node.gpus])
    hub.sends_weights.clear()
    timeline.take()
    with ThreadPoolExecutor(1) as thread:
        step = thread.submit(call, cluster, source.weights)
        try:
            until(lambda: len(hub.downloads(".safetensors")) == 2 and "0 of 2 nodes done" in timeline.download)
            assert timeline.download.startswith("downloading the weights, 0.0 of 0.")
        finally:
            hub.sends_weights.set()
        assert (step.result() / "model.safetensors").exists()
    until(lambda: not timeline.download)
    assert len(list(nodes.folder.glob("hub-*/*/snapshots/*/model.safetensors"))) == 2
    assert len(hub.downloads(".safetensors")) == 2 and timeline.take()["download"] > 0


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


def test_training_takes_every_free_gpu_and_fills_one_node_first(nodes, cluster):
    keep(nodes, cluster, 2)
    first, second = (node.id for node in cluster.nodes() if node.gpus)

    def chosen(gpus=1, wanted=None, most=16, failed=(), free=4):
        until(lambda: ray.available_resources().get("CPU") == free)  # or Ray would look again only a second later
        return free_places(cluster, gpus, wanted, most, failed)

    def places(**options):
        return sorted(Counter(chosen(**options)).values())

    assert places() == [2, 2] and places(gpus=2) == [1, 1]
    assert places(wanted=2) == [2] and places(most=3) == [1, 2]
    assert places(gpus=0) == places(gpus=0, wanted=2) == [1, 1]
    assert chosen(failed=[first]) == [second] * 2
    assert places(failed=[first, second]) == [2]
    with cluster.place(1):  # as another job would
        assert places(free=3) == [1, 2]


class StallingTogether(list):
    """Training pairs that several workers get for two steps only."""

    taken = 0

    def __getitem__(self, index):
        self.taken += 1
        if self.taken > 20 and sys.modules["torch"].distributed.is_initialized():
            time.sleep(600)
        return super().__getitem__(index)


def test_two_workers_train_the_adapter_of_one_though_a_node_dies(nodes, cluster, tmp_path, monkeypatch):
    keep(nodes, cluster, 2)
    details = []
    monkeypatch.setattr(cluster, "phase", lambda name, _: nullcontext(lambda detail: details.append((name, detail))))
    monkeypatch.setattr(cluster, "device", "cpu")
    materials, recipe = Materials(MaterialsConfig()), FinetuneConfig(epochs=2, dropout=0, save_minutes=0)
    materials.pairs = materials.pairs[:20]
    config = ModelConfig(path=str(KIT / "llama" / "model"), adapter="train", finetune=recipe)
    alone, saved = Model(config, materials, tmp_path, Here()), tmp_path / "saved"
    job = replace(alone.finetune, examples=StallingTogether(alone.finetune.examples))
    training = ClusterTraining(cluster, job, saved, needs=Needs([Weights(job.source)], "cpu"))
    running = ThreadPoolExecutor(1).submit(training.run)
    until(lambda: running.done() or len(history_of(read_checkpoint(saved))) == 2)
    workers = list(titled([process for node in nodes.nodes for process in node.processes()], "training worker"))
    addresses = {socket.laddr.ip for worker, _ in workers for socket in worker.net_connections()}
    keep(nodes, cluster, 1)
    checkpoint = running.result(120).checkpoint
    assert len(workers) == 2 and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)

    losses, sizes = zip(*history_of(checkpoint), strict=True)
    assert sizes == (2, 2, 1, 1)
    assert ("fine-tune", f"step 2 of 4, loss {losses[1]:.3f}, 2 workers") in details
    record = alone.finetune.result(tmp_path, Here()) / RECORD
    assert losses == pytest.approx(json.loads(record.read_bytes())["losses"], abs=1e-5)
    torch.testing.assert_close(load(checkpoint[WEIGHTS].tobytes()), load(alone.adapter.weights), atol=1e-5, rtol=0)
    until(lambda: {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"})
    until(lambda: all(actor["State"] == "DEAD" for actor in ray._private.state.actors().values()))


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
