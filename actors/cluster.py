"""Starting the embedded Ray or joining an existing one, and finding out what it has."""

import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar
from unittest import mock

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from actors import ray_internals
from actors.downloads import Downloads
from actors.environment import WORKER_HOOK, private_home, use_threads
from actors.services import LateServices, announce_dashboard
from actors.watchdog import watch_ray
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import NodeFault, Refusal, require
from pain_cluster.models.shape import Shape
from pain_cluster.running.hardware import GIB, Hardware, gpus_here, hardware_here, ranks_for
from pain_cluster.running.progress import Display, Timeline, as_lines
from pain_cluster.running.settings import ClusterConfig

Result = TypeVar("Result")
NODE_LABEL = "ray.io/node-id"
_LOOK_SECONDS = 0.2
# The phase that a step counts for, by the name of its function.
_PHASE_OF = {"extract": "extraction", "expected_numbers": "loading"}
_LOSSES = (
    ray.exceptions.WorkerCrashedError,
    ray.exceptions.NodeDiedError,
    ray.exceptions.LocalRayletDiedError,
    ray.exceptions.OutOfMemoryError,
    ray.exceptions.ObjectLostError,
)


class Node(NamedTuple):
    id: str
    cpus: float
    gpus: int


class Cluster(ExitStack):
    """Ray starts when it is first needed, and what was started ends with the `with` block."""

    ends_with_ray = True

    def __init__(
        self, config: ClusterConfig, say: Callable[[str], None] = print, display: Display | None = None
    ) -> None:
        super().__init__()
        self.config, self.say = config, say
        self.timeline = Timeline(display or partial(as_lines, say))
        self.downloads = Downloads(self.timeline, on_this_machine=config.name == "local")
        self.connected = False
        self._services: LateServices | None = None
        self.most_gpus = 0  # of any node seen, since an autoscaler ends idle nodes and starts them again

    def connect(self) -> None:
        self.connect_quietly()
        if self._services:
            self._services.start()

    def connect_quietly(self) -> None:
        """Until `connect`, the embedded Ray has no dashboard, and keeps back what its workers print."""
        if self.connected:
            return
        closed = threading.Event()
        self.callback(closed.set)
        self.callback(ray.shutdown)
        context = self._start() if self.config.name == "local" else self._join()
        self.connected = True
        self.callback(self.downloads.close)
        if self.ends_with_ray:
            watch_ray(self.say, closed)
        announce_dashboard(context.dashboard_url, self.say)

    def _start(self) -> Any:
        environment = self.enter_context(private_home())
        self.callback(ray.shutdown)  # before its home goes
        self.enter_context(ray_internals.on_loopback())
        home = os.environ.get("HOME")
        self.enter_context(mock.patch.dict(os.environ, environment))
        try:
            if port := self.config.dashboard_port:  # The dashboard itself would find out too late.
                socket.create_server(("127.0.0.1", port)).close()
            with ray_internals.without_services():
                context = ray.init(
                    address="local",
                    num_gpus=self._gpus_here,
                    object_store_memory=_object_store_bytes(),
                    include_dashboard=True,
                    dashboard_host="127.0.0.1",
                    dashboard_port=port,
                    logging_level=logging.WARNING,
                    **ray_internals.metrics_options(self.config.metrics_port),
                )
        except Exception as error:  # Ray raises a bare Exception when a process of its own can't start
            raise Refusal(f"Ray didn't start on this machine: {cause_of(error)}") from error
        finally:
            os.environ["HOME"] = home or environment["HOME"]
        self._services = self.enter_context(closing(LateServices(environment["HOME"], self.say)))
        return context

    def _join(self) -> Any:
        address = self.config.address or "auto"
        require("://" not in address, f"cluster.address is {address}; cluster=existing takes the head's HOST:PORT.")
        try:
            if self.config.address:  # Ray itself would go on trying for many minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host, int(port)), timeout=10).close()
            hook = {"worker_process_setup_hook": os.environ[WORKER_HOOK]} if WORKER_HOOK in os.environ else None
            return ray.init(address=address, runtime_env=hook, logging_level=logging.WARNING)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise Refusal(f"Can't join the Ray cluster at {address}. Is this one of its nodes? {error}") from error

    @cached_property
    def _gpus_here(self) -> int:
        return 0 if self.config.device == "cpu" else gpus_here()

    def nodes(self) -> list[Node]:
        self.connect()
        nodes = [
            Node(node["NodeID"], node["Resources"].get("CPU", 0), int(node["Resources"].get("GPU", 0)))
            for node in ray.nodes()
            if node["Alive"]
        ]
        self.most_gpus = max([self.most_gpus, *(node.gpus for node in nodes)])
        return nodes

    @cached_property
    def device(self) -> str:
        if self.config.name == "local":
            require(
                self._gpus_here or self.config.device != "cuda", "cluster.device is cuda, but there is no GPU here."
            )
        if self.config.device != "auto":
            return self.config.device
        gpus = self._gpus_here if self.config.name == "local" else any(node.gpus for node in self.nodes())
        return "cuda" if gpus else "cpu"

    @cached_property
    def hardware(self) -> Hardware:
        """Of one node that can run a model. The others are taken to be like it."""
        if self.config.name == "local" and self.device == "cpu":
            return hardware_here("cpu")
        return self._on_a_node(1, hardware_here, self.device)

    def ranks(self, shape: Shape, dtype: str, engine: EngineConfig) -> int:
        hardware = self.hardware
        if self.device == "cuda":
            self.nodes()  # a larger one may have joined
        return ranks_for(shape, dtype, engine, hardware, self.most_gpus)

    def call(self, doing: str, shape: Shape, dtype: str, function: Callable[..., Result], *args: Any) -> Result:
        """Runs `function` as a Ray task, with as many GPUs as a model of that shape needs."""
        gpus = self.ranks(shape, dtype, EngineConfig())
        self.connect()
        with self.phase(_PHASE_OF.get(function.__name__, "other"), doing):
            return self._on_a_node(gpus, function, *args, needs_weights=True)

    def phase(self, name: str, doing: str) -> AbstractContextManager[Callable[..., None]]:
        """A part of the command that takes a while. It gives a function that is told how far the work has come."""
        return self.timeline.phase(name, doing)

    def _on_a_node(self, gpus: int, function: Callable[..., Result], *args: Any, needs_weights: bool = False) -> Result:
        """Placed again when the fault is the node's, up to `cluster.attempts` times in all."""
        gpus = gpus if self.device == "cuda" else 0
        failed: list[str] = []
        while True:
            with self.place(gpus, self.avoiding(failed, gpus)) as place:
                node = ray.util.placement_group_table(place.placement_group)["bundles_to_node_id"][0]
                if needs_weights:
                    self.downloads.start([node])
                # One call a process, so that it gives its memory back. Ray's own retry would wait for a node for ever.
                task = ray.remote(max_calls=1, max_retries=0, num_gpus=gpus)(_with_threads)
                named = task.options(name=function.__name__, scheduling_strategy=place)
                try:
                    return self._result_from(node, named.remote(self.cores(), function, *args))
                except NodeFault as fault:
                    failed.append(node)
                    attempts = self.config.attempts
                    require(len(failed) < attempts, f"The step failed cluster.attempts={attempts} times: {fault}")
                    self.say(f"Placing the step again, after attempt {len(failed)} of {attempts}: {fault}")

    def _result_from(self, node: str, reference: Any) -> Any:
        # If its node dies before a task starts, Ray keeps the task waiting and reports nothing.
        while any(each.id == node for each in self.nodes()):
            if ray.wait([reference], timeout=_LOOK_SECONDS)[0]:
                try:
                    return result_of(reference)
                except _LOSSES as error:
                    raise NodeFault(f"Its process or its node was lost ({cause_of(error)})") from error
        raise NodeFault("Its node left the cluster.")

    def avoiding(self, failed: Collection[str], gpus: int) -> dict[str, str]:
        """A label selector that leaves out the nodes that have failed, if there is another."""
        another = any(node.id not in failed and node.cpus >= 1 and node.gpus >= gpus for node in self.nodes())
        return other_than(failed) if another else {}

    @contextmanager
    def place(self, gpus: int, selector: dict[str, str] | None = None) -> Iterator[PlacementGroupSchedulingStrategy]:
        """Room on one node. Whatever runs there ends with the block."""
        self.connect()
        group, deadline = reserve(gpus, selector or {}), time.monotonic() + self.config.wait_seconds
        try:
            while not group.wait(1):  # a longer wait wouldn't hear Ctrl-C
                if time.monotonic() > deadline:
                    raise Refusal(self.no_place(gpus))
            yield PlacementGroupSchedulingStrategy(group)
        except ray.exceptions.RayError as error:
            raise Refusal(f"A task failed on the cluster: {cause_of(error)}") from error
        finally:
            ray.util.remove_placement_group(group)

    def cores(self) -> int:
        """Of the largest node."""
        require(nodes := self.nodes(), "Ray has no node left.")
        return max(int(max(node.cpus for node in nodes)), 1)

    def no_place(self, gpus: int) -> str:
        wanted = f"{gpus} free GPU(s) and a CPU" if gpus else "a free CPU"
        nodes = self.nodes()
        return (
            f"No node had {wanted} within cluster.wait_seconds={self.config.wait_seconds:g}. The cluster has "
            f"{len(nodes)} node(s), {sum(n.gpus for n in nodes)} GPU(s) and {sum(n.cpus for n in nodes):g} CPU(s)."
        )


def _object_store_bytes() -> int:
    """Training holds three checkpoints at once, 5 GB each for a 70B model: the last result, its copy, and the next.

    The store takes memory only as it fills, but keeps it, so half of /dev/shm is left for tensor parallelism. Ray
    puts on disk what doesn't fit the store, and the whole store if it doesn't fit /dev/shm.
    """
    return min(max(ray_internals.room_for_objects() // 2, GIB // 2), 32 * GIB)


def reserve(gpus: int, selector: dict[str, str]) -> Any:
    """A placement group for one model. Until it is placed, an autoscaler sees it as demand."""
    return ray.util.placement_group([{"CPU": 1} | ({"GPU": gpus} if gpus else {})], bundle_label_selector=[selector])


def placed_by(group: Any, deadline: float) -> bool:
    """Ray drops the fraction of a second from a wait, and may look for room only once a second."""
    return bool(group.wait(max(math.ceil(deadline - time.monotonic()), 0)))


def other_than(nodes: Collection[str]) -> dict[str, str]:
    return {NODE_LABEL: f"!in({','.join(sorted(nodes))})"} if nodes else {}


def _with_threads(threads: int, function: Callable[..., Result], *args: Any) -> Result:
    use_threads(threads)
    return function(*args)


def result_of(reference: Any) -> Any:
    """`ray.get`, with a refusal raised as itself and not wrapped in a remote traceback."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, Refusal):
            raise error.cause from None
        raise


def cause_of(error: Exception) -> str:
    """One line on why a task or an actor failed. The whole account goes to the log."""
    logging.getLogger(__name__).error("%s", error)
    cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
    return f"{type(cause).__name__}: {(str(cause).strip().splitlines() or [''])[0]}"
