"""The fine-tune on every GPU that is free, from the launcher's side: placing workers, saving, and trying again."""

import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray

from actors import ray_internals
from actors.cluster import NODE_LABEL, Cluster, cause_of, placed_by, reserve
from actors.training_supervisor import TrainingNews, TrainingSupervisor
from actors.training_worker import TrainingAssignment
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import NodeFault, require
from pain_cluster.preparation.checkpoint import history_of, read_checkpoint, write_checkpoint
from pain_cluster.preparation.training import Trained, TrainingJob
from pain_cluster.running.preflight import Needs
from pain_cluster.running.progress import counted

_LOOK_SECONDS = 0.2
_FREE_SECONDS = 2  # for the step before this one to give its GPUs back


class ClusterTraining:
    def __init__(
        self,
        cluster: Cluster,
        job: TrainingJob,
        saved: Path,
        workers: int | None = None,
        needs: Needs | None = None,
        unready: Collection[str] = (),
    ) -> None:
        """`saved` is the checkpoint's file. A worker's node must meet `needs`, and those in `unready` didn't."""
        self.cluster, self.job, self.saved, self.workers, self.needs = cluster, job, saved, workers, needs
        self.failed_nodes, self.failures = set(unready), 0

    def run(self) -> Trained:
        """It stops once `cluster.attempts` tries in a row have failed with no checkpoint between them."""
        cluster, job, attempts = self.cluster, self.job, self.cluster.config.attempts
        ranks = cluster.ranks(job.shape, job.dtype, EngineConfig())
        cluster.connect()
        doing = f"Training the adapter, {job.steps} steps on {len(job.examples):,} pairs"
        with cluster.phase("fine-tune", doing) as detail:
            while True:
                try:
                    return self._attempt(ranks if cluster.device == "cuda" else 0, detail)
                except NodeFault as fault:
                    self.failures += 1
                    require(self.failures < attempts, f"Training failed cluster.attempts={attempts} times: {fault}")
                    cluster.say(f"Placing the training again, after attempt {self.failures} of {attempts}: {fault}")

    def _attempt(self, gpus: int, detail: Callable[[str], None]) -> Trained:
        checkpoint = read_checkpoint(self.saved)
        taken, checkpoint = len(history_of(checkpoint)), ray.put(checkpoint)
        nodes = free_places(self.cluster, gpus, self.workers, self.job.most_workers, self.failed_nodes)
        self.cluster.downloads.start(nodes)
        cores = {node.id: node.cpus for node in self.cluster.nodes()}
        threads = {node: max(int(cores.get(node, 1)) // count, 1) for node, count in Counter(nodes).items()}
        assignment = TrainingAssignment(self.job, self.cluster.device, self.needs, threads, checkpoint)
        # No node has this name. It marks the placement group that Ray Train makes, so that it can be removed.
        mark = uuid.uuid4().hex
        selectors = [{NODE_LABEL: f"in({node},{mark})"} for node in nodes]
        here = {NODE_LABEL: ray.get_runtime_context().get_node_id()}
        with ExitStack() as stack:
            # Ray Train wants a folder for its own records. Only processes on this node use it.
            storage = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="pain-cluster-", ignore_cleanup_errors=True)
            )
            stack.callback(ray_internals.remove_placement_groups, mark)
            supervisor = ray.remote(num_cpus=0, max_concurrency=4, label_selector=here)(TrainingSupervisor).remote()
            stack.callback(ray.kill, supervisor)  # Ray Train's processes end with it.
            fitting = supervisor.fit.remote(assignment, selectors, gpus, storage)
            try:
                return self._follow(supervisor, fitting, nodes, taken, detail)
            except ray.exceptions.RayError as error:
                raise NodeFault(f"Ray Train stopped ({cause_of(error)})") from error

    def _follow(
        self, supervisor: Any, fitting: Any, nodes: list[str], taken: int, detail: Callable[[str], None]
    ) -> Trained:
        shown = ""
        while True:
            ended = ray.wait([fitting], timeout=_LOOK_SECONDS)[0]
            # If a node dies before its worker starts, Ray Train waits for it and reports nothing.
            gone = set(nodes) - {node.id for node in self.cluster.nodes()}
            news: TrainingNews = ray.get(supervisor.news.remote())
            if (account := self._account(news, len(nodes), taken)) != shown:
                detail(shown := account)
            if news.result:
                return news.result
            if news.checkpoint:
                write_checkpoint(self.saved, news.checkpoint)
                self.failures = 0
            for fault in news.faults.values():
                if not isinstance(fault, NodeFault):
                    raise fault
            if ended or gone:
                self.failed_nodes |= news.faults.keys() & nodes
                if news.faults:
                    raise next(iter(news.faults.values()))
                raise NodeFault("A worker's node left the cluster." if gone else ray.get(fitting))

    def _account(self, news: TrainingNews, count: int, taken: int) -> str:
        workers = counted(count, "worker")
        if news.step:
            return f"step {news.step} of {self.job.steps}, loss {news.loss:.3f}, {workers}"
        return f"{news.loaded} of {workers} ready" + (f", resuming after step {taken}" if taken else "")


def free_places(cluster: Cluster, gpus: int, wanted: int | None, most: int, failed: Collection[str]) -> list[str]:
    """The node of each worker that could start now, with `gpus` GPUs. It waits for the first, and for no other.

    By default that is every free GPU, or one worker a node without GPUs. Workers with GPUs fill one node before the
    next, since they exchange their gradients much faster there. Nodes that have `failed` are a last resort.
    """
    most = min(wanted or most, most)
    with cluster.place(gpus, cluster.avoiding(failed, gpus)) as place, ExitStack() as stack:
        first = ray.util.placement_group_table(place.placement_group)["bundles_to_node_id"][0]
        groups = []
        for node in cluster.nodes():
            if node.id != first and (node.id in failed or most == 1):
                continue
            room = min(int(node.cpus), node.gpus // gpus if gpus else wanted or 1, most)
            for _ in range(room - (node.id == first)):
                groups.append((node.id, reserve(gpus, {NODE_LABEL: node.id})))
                stack.callback(ray.util.remove_placement_group, groups[-1][1])
        deadline = time.monotonic() + _FREE_SECONDS
        free = Counter([first, *(node for node, group in groups if placed_by(group, deadline))])
    places = [(turn, node) for node, count in free.most_common() for turn in range(count)]
    return [node for _, node in (places if gpus else sorted(places))][:most]
