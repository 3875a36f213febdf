"""A cluster that runs no model until the device suits it and the nodes have passed the pre-flight."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from actors.cluster import NODE_LABEL, Cluster, Node, cause_of, placed_by, result_of
from actors.training import ClusterTraining
from pain_cluster.errors import Refusal, require
from pain_cluster.models.config import DTYPE_BYTES
from pain_cluster.models.published import shape_here
from pain_cluster.models.shape import Shape
from pain_cluster.preparation.training import Trained, TrainingJob
from pain_cluster.running.device import Load
from pain_cluster.running.disk import Weights
from pain_cluster.running.gpu_software import why_no_gpu
from pain_cluster.running.preflight import Needs, require_ready

Result = TypeVar("Result")
_GPU_SECONDS = 2  # to get a GPU for the kernel; a node whose GPUs other jobs hold runs it when its worker starts
_LOOK_SECONDS = 0.2


def known_device(cluster: Cluster, gpus: str | None = None) -> str | None:
    """As far as it can be told without Ray. A dry run's `gpus` stand for the cluster's."""
    config = cluster.config
    if config.device != "auto":
        return config.device
    return "cuda" if gpus else cluster.device if config.name == "local" else None


class CheckedCluster:
    """A `Compute` for the models of `loads`. `show` gets the plan's lines that had to wait for the cluster.

    `workers` is the most that a fine-tune may use.
    """

    def __init__(
        self,
        cluster: Cluster,
        loads: Sequence[Load],
        show: Callable[[Mapping[str, str]], None],
        workers: int | None = None,
    ) -> None:
        self.cluster, self.loads, self.show, self.workers = cluster, loads, show, workers
        self.unready: set[str] = set()  # the nodes that failed the pre-flight
        self.shown: list[dict[str, str]] = []
        self.checked: list[Load] = []
        self.ready_nodes: list[str] = []  # those that passed the latest pre-flight

    @property
    def device(self) -> str:
        try:
            return self.cluster.device
        except Refusal as refusal:
            if self.cluster.config.name != "local":
                raise
            raise Refusal(f"{refusal} {why_no_gpu()}") from None

    def call(self, doing: str, shape: Shape, dtype: str, function: Callable[..., Result], *args: Any) -> Result:
        loads = self._loads_with(shape)
        self.check(loads)
        if self.cluster.config.name != "local":  # the step may go to a node that failed, or that joined since
            function = _after_preflight(self._needs(loads), function)
        return self.cluster.call(doing, shape, dtype, function, *args)

    def train(self, job: TrainingJob, saved: Path) -> Trained:
        loads = self._loads_with(job.shape)
        self.check(loads)
        needs = None if self.cluster.config.name == "local" else self._needs(loads)
        return ClusterTraining(self.cluster, job, saved, self.workers, needs, self.unready).run()

    def _loads_with(self, shape: Shape) -> list[Load]:
        """A step names its model only by its shape, and another model's faults mustn't stop it."""
        matching = []
        for load in self.loads:
            with suppress(Refusal):
                if shape_here(load.model) == shape:
                    matching.append(load)
        return matching or list(self.loads)

    def check(self, loads: Sequence[Load]) -> None:
        """Refuses a device that doesn't suit, a misfit, and a cluster of which no node is ready. Each runs once."""
        if all(load in self.checked for load in loads):
            return
        self.admit(loads)
        needs = self._needs(loads)
        if self.cluster.config.name == "local" and needs.device == "cpu":  # which needs no Ray
            require_ready(needs)
        else:
            self._check_nodes(needs, min(map(self._ranks, loads)) if needs.device == "cuda" else 0)
        self.checked += loads

    def admit(self, loads: Sequence[Load]) -> None:
        """The part of `check` that asks nothing of the nodes."""
        for load in loads:
            facts = load.require_runnable(self.cluster.config, self.device)
            if facts not in self.shown and not known_device(self.cluster):
                self.shown.append(facts)
                self.show(facts)

    def _ranks(self, load: Load) -> int:
        return self.cluster.ranks(load.shape, load.model.dtype_on(self.device), load.engine)

    def _needs(self, loads: Sequence[Load]) -> Needs:
        weights, vllm_ranks = [], 1
        for load in loads:
            size = load.shape.parameters * DTYPE_BYTES[load.model.dtype_on(self.device)]
            weights.append(Weights(load.source, size if load.model.merge_adapter else 0))
            ranks = self._ranks(load)
            vllm_ranks = max(vllm_ranks, ranks if load.engine.name == "vllm" else 1)
        return Needs(weights, self.device, vllm_ranks)

    def _check_nodes(self, needs: Needs, gpus: int) -> None:
        """A node that fails takes no work, since each step and each worker checks its own node again."""
        nodes = [node for node in self.cluster.nodes() if node.cpus and node.gpus >= gpus]
        addresses = {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes()}
        faults, self.ready_nodes = [], []
        with self.cluster.phase("checks", f"Checking {len(nodes)} node(s)"), ExitStack() as stack:
            deadline = time.monotonic() + self.cluster.config.wait_seconds
            for node, task in _start_on(nodes, needs, stack).items():
                try:
                    self._wait_for(node, task, deadline)
                    self.ready_nodes.append(node.id)
                except Refusal as fault:
                    faults.append(f"{addresses[node.id]}: {fault}")
                    self.unready.add(node.id)
                except (TimeoutError, ray.exceptions.RayError) as error:
                    self.cluster.say(f"{addresses[node.id]}: the pre-flight didn't finish ({cause_of(error)}).")
        require(not faults or len(faults) < len(nodes), "\n".join(["No node passed the pre-flight.", *faults]))
        for line in faults:
            self.cluster.say(f"{line} The job goes on with the other nodes.")

    def _wait_for(self, node: Node, task: Any, deadline: float) -> None:
        while not ray.wait([task], timeout=_LOOK_SECONDS)[0]:
            if time.monotonic() > deadline or node not in self.cluster.nodes():
                ray.cancel(task, force=True)
                raise TimeoutError("the node left, or gave no answer within cluster.wait_seconds")
        result_of(task)


def _start_on(nodes: Sequence[Node], needs: Needs, stack: ExitStack) -> dict[Node, Any]:
    """The tasks wait for nothing that another job could hold. The GPUs that they get go back when `stack` closes."""
    places = {}
    for node in nodes if needs.device == "cuda" else ():
        places[node] = ray.util.placement_group([{"GPU": 1}], bundle_label_selector=[{NODE_LABEL: node.id}])
        stack.callback(ray.util.remove_placement_group, places[node])
    tasks, deadline = {}, time.monotonic() + _GPU_SECONDS
    task = ray.remote(max_calls=1, max_retries=0, num_cpus=0)(_preflight)
    for node in nodes:
        has_gpu = node in places and placed_by(places[node], deadline)
        where: Any = NodeAffinitySchedulingStrategy(node.id, False)
        if has_gpu:
            where = PlacementGroupSchedulingStrategy(places[node])
        tasks[node] = task.options(num_gpus=int(has_gpu), scheduling_strategy=where).remote(needs, has_gpu)
    return tasks


def _preflight(needs: Needs, has_gpu: bool) -> None:
    """It is in this package so that the task's process settles in first."""
    require_ready(needs, has_gpu)


def _after_preflight(needs: Needs, function: Callable[..., Result]) -> Callable[..., Result]:
    def step(*args: Any) -> Result:
        require_ready(needs)
        return function(*args)

    step.__name__ = function.__name__  # the task is named for it
    return step
