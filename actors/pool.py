"""Keeps a worker in every place that the cluster has for one, as workers and nodes come and go."""

import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from actors.cluster import NODE_LABEL, Cluster, Node, cause_of, result_of
from actors.demand import Demand
from actors.worker import Worker
from pain_cluster.errors import NodeFault, Refusal, require
from pain_cluster.running.messages import Status

_PLACE_SECONDS = 15  # before trying another node, when other jobs have this one's GPUs


@dataclass
class WorkerSlot:
    name: str
    node: str
    threads: int
    place: Any
    since: float = field(default_factory=time.monotonic)
    actor: Any = None
    running: Any = None
    attempt: int = 0  # Workers that start loading together on a node share one attempt.


class WorkerPool:
    def __init__(
        self,
        cluster: Cluster,
        launch: str,
        wanted: int | None,
        ranks: int,
        scheduler: Any,
        start: Callable[[Any], Any],
        standby: dict[str, Any],
        kind: type[Worker] = Worker,
    ) -> None:
        """`start` sets a new worker running, and gives the call's reference. It takes from `standby` by name."""
        self.standby, self.kind = standby, kind
        self.cluster, self.launch, self.wanted, self.scheduler, self.start = cluster, launch, wanted, scheduler, start
        self.gpus = ranks if cluster.device == "cuda" else 0
        self.slots: list[WorkerSlot] = []
        self.demand = Demand(self.gpus)
        self.numbers = itertools.count(1)
        self.failed_loads: Counter[str] = Counter()
        self.last_failed_load = ""
        self.passed_over: Counter[str] = Counter()
        self.last_worker_at = time.monotonic()
        self.losses = self.done_at_last_loss = self.largest = 0
        if wanted and self.gpus and cluster.config.name == "local":
            places = sum(self._places(node) for node in cluster.nodes())
            require(wanted <= places, f"workers is {wanted}, but the GPUs here have room for {places}.")

    def update(self, status: Status) -> None:
        nodes = self.cluster.nodes()
        for slot in list(self.slots):
            if slot.actor is not None and (why := self._fault(slot, status, nodes)):
                self._lose(slot, why, status, nodes)
        self._add_slots(nodes)
        for slot in list(self.slots):
            if slot.actor is None:
                self._start_worker(slot)
        self.demand.ask((self.wanted or 1) - self._room(nodes), nodes)
        self.largest = max(self.largest, len(self.slots))
        if any(slot.actor for slot in self.slots):
            self.last_worker_at = time.monotonic()
        elif time.monotonic() - self.last_worker_at > self.cluster.config.wait_seconds:
            raise Refusal(self.cluster.no_place(self.gpus) + self.last_failed_load)

    def _places(self, node: Node) -> int:
        if not node.cpus or self.failed_loads[node.id] >= self.cluster.config.attempts:
            return 0
        return node.gpus // self.gpus if self.gpus else self.wanted or 1

    def _room(self, nodes: list[Node]) -> int:
        """How many workers these nodes hold. A node that other jobs have kept busy counts only for those it has."""
        started = Counter(slot.node for slot in self.slots if slot.actor)
        return sum(max(started[node.id], 0 if self.passed_over[node.id] else self._places(node)) for node in nodes)

    def _add_slots(self, nodes: list[Node]) -> None:
        while self.wanted is None or len(self.slots) < self.wanted:
            taken = Counter(slot.node for slot in self.slots)
            free = [node for node in nodes if taken[node.id] < self._places(node)]
            if not free:
                return
            node = min(free, key=lambda node: (self.passed_over[node.id], taken[node.id]))
            cores = node.cpus / self._places(node)
            bundle = {"CPU": min(int(cores * 100) / 100, 1)} | ({"GPU": self.gpus} if self.gpus else {})
            place = ray.util.placement_group([bundle], bundle_label_selector=[{NODE_LABEL: node.id}])
            self.slots.append(WorkerSlot(f"worker-{next(self.numbers)}", node.id, max(int(cores), 1), place))

    def _start_worker(self, slot: WorkerSlot) -> None:
        if slot.place.wait(0.01):
            self.cluster.downloads.start([slot.node])
            (bundle,) = slot.place.bundle_specs
            options = {"num_cpus": bundle["CPU"], "num_gpus": self.gpus, "name": f"{slot.name}-{self.launch}"}
            worker = ray.remote(self.kind).options(
                scheduling_strategy=PlacementGroupSchedulingStrategy(slot.place), **options
            )
            ray.get(self.scheduler.join.remote(slot.name))
            slot.actor = self.standby.pop(slot.name, None) or worker.remote(slot.name, slot.threads)
            slot.since = time.monotonic()
            slot.running, slot.attempt = self.start(slot.actor), self.failed_loads[slot.node] + 1
        elif time.monotonic() - slot.since > _PLACE_SECONDS:
            self.passed_over[slot.node] += 1
            self._remove(slot)

    def _fault(self, slot: WorkerSlot, status: Status, nodes: list[Node]) -> str | None:
        config = self.cluster.config
        if all(node.id != slot.node for node in nodes):
            return "its node left the cluster"
        if ray.wait([slot.running], timeout=0)[0]:
            try:
                result_of(slot.running)  # Any other refusal, such as a failed start-up check, stops the run.
            except NodeFault as fault:
                return str(fault)
            except ray.exceptions.RayError as error:
                return cause_of(error)
        elif slot.name not in status.silence:
            if time.monotonic() - slot.since > config.load_seconds:
                return f"it was still loading after cluster.load_seconds={config.load_seconds:g}"
        elif status.silence[slot.name] > config.hang_seconds:
            return f"it was silent for cluster.hang_seconds={config.hang_seconds:g}"
        else:
            slot.since = time.monotonic()  # A worker that changes its models gets the time for loading again.
        return None

    def _lose(self, slot: WorkerSlot, why: str, status: Status, nodes: list[Node]) -> None:
        self.cluster.say(f"Lost {slot.name} ({why}). Its tests go back in the queue.")
        self._remove(slot)
        ray.get(self.scheduler.leave.remote(slot.name, f"its worker was lost ({why})"))
        if slot.name not in status.silence and any(node.id == slot.node for node in nodes):
            # A dead node looks alive for a while, and losing all its workers at once mustn't use up its attempts.
            self.failed_loads[slot.node] = max(self.failed_loads[slot.node], slot.attempt)
            self.last_failed_load = f" The last worker that couldn't load the model: {why}"
            require(self.slots or any(map(self._places, nodes)), f"No worker could load the model: {why}")
        self.losses = 1 + (self.losses if status.done == self.done_at_last_loss else 0)
        self.done_at_last_loss = status.done
        most_losses = 10 + self.cluster.config.attempts * self.largest
        require(
            self.losses <= most_losses, f"{self.losses} workers in a row were lost with nothing saved; the last: {why}"
        )

    def _remove(self, slot: WorkerSlot) -> None:
        if slot.actor is not None:
            ray.kill(slot.actor)
        ray.util.remove_placement_group(slot.place)
        self.slots.remove(slot)

    def wait_for_saves(self, status: Status, seconds: float) -> None:
        if working := [slot.running for slot in self.slots if slot.name in status.silence]:
            ray.wait(working, num_returns=len(working), timeout=seconds)

    def close(self) -> None:
        self.demand.withdraw()
        for slot in list(self.slots):
            self._remove(slot)
