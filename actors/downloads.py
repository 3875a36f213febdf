"""Starts the nodes' downloads of a model's weights ahead of the work that needs them, and follows them."""

import logging
import threading
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pain_cluster.errors import require
from pain_cluster.models.source import ModelSource
from pain_cluster.running.disk import Weights, disk_fault
from pain_cluster.running.progress import Timeline, bytes_of
from pain_cluster.running.weights_download import Fetched, fetch_weights, has_weights

_LOOK_SECONDS = 0.2


class Downloads:
    """No work depends on these tasks. A step or a worker asks the Hub's cache for the weights as it would without
    them, waits there for a download that is under way, and reports the fault if there is one.
    """

    def __init__(self, timeline: Timeline, on_this_machine: bool) -> None:
        self.timeline, self.on_this_machine = timeline, on_this_machine
        self.sources: list[ModelSource] = []
        self.later_nodes: list[str] = []
        self._started: set[tuple[ModelSource, str]] = set()
        self._running: dict[Any, tuple[ModelSource, str]] = {}
        self._fetched: dict[tuple[ModelSource, str], Fetched] = {}
        self._whole: set[ModelSource] = set()  # on some node
        self._closed, self._lock = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._follow, name="downloads", daemon=True)

    def expect(self, *sources: ModelSource, later_nodes: Iterable[str] = ()) -> None:
        """Names the models of the work that follows, and the nodes that will come to need them. It starts nothing."""
        self.sources, self.later_nodes = [source for source in sources if not source.is_folder], list(later_nodes)

    def start(self, nodes: Iterable[str]) -> None:
        """For work that has been placed on `nodes`. The later nodes start with the first."""
        for source, node in product(self.sources, [*nodes, *self.later_nodes]):
            if (source, node) not in self._started:
                self._started.add((source, node))
                if not (self.on_this_machine and has_weights(source)):
                    self._start_on(source, node)

    def _start_on(self, source: ModelSource, node: str) -> None:
        where = NodeAffinitySchedulingStrategy(node, soft=False)
        task = ray.remote(max_calls=1, max_retries=0, num_cpus=0, scheduling_strategy=where)(download_weights)
        with self._lock:
            self._running[task.remote(source)] = source, node
        if self._thread.ident is None:
            self._thread.start()

    def _follow(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            with self._lock:
                for task in list(self._running):
                    self._read(task)
                self._tell()

    def _read(self, task: Any) -> None:
        source, _ = key = self._running[task]
        try:
            while ray.wait([task], timeout=0)[0]:
                self._fetched[key] = ray.get(next(task))
        except StopIteration:
            self._whole.add(source)
            del self._running[task]
        except ray.exceptions.RayError as error:
            logging.getLogger(__name__).warning("A download of %s ended early: %s", source.location, error)
            self._fetched.pop(key, None)
            del self._running[task]

    def _tell(self) -> None:
        copies = {key: fetched for key, fetched in self._fetched.items() if key[0] in self.sources}
        nodes, busy = ({node for _, node in keys} for keys in (copies, copies.keys() & self._running.values()))
        if not busy:
            self.timeline.downloading("", waiting=False)
            return
        held, total = map(sum, zip(*copies.values(), strict=True))
        done = f", {len(nodes - busy)} of {len(nodes)} nodes done" if len(nodes) > 1 else ""
        account = f"downloading the weights, {bytes_of(held, total)}{done}"
        self.timeline.downloading(account, waiting=self._whole.isdisjoint(self.sources))

    def close(self) -> None:
        """Before Ray ends, since a call to Ray from the thread would then start another."""
        self._closed.set()
        if self._thread.ident is not None:
            self._thread.join()
        for task in self._running:
            ray.cancel(task, force=True)
        self._running.clear()


def download_weights(source: ModelSource) -> Iterator[Fetched]:
    if not has_weights(source):
        fault = disk_fault([Weights(source)])
        require(not fault, str(fault))
        yield from fetch_weights(source)
