"""Workers that stream replies: one actor a model, started when it is first wanted and again whenever it is lost."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import ray

from actors.cluster import Cluster, cause_of, result_of
from actors.engine_host import EngineHost
from actors.title import describe
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import Refusal, require
from pain_cluster.running.streaming import streamed

_LOOK_SECONDS = 0.2


class StreamingWorker(EngineHost):
    def __init__(self, name: str, threads: int) -> None:
        super().__init__(name, threads)
        self.thread = ThreadPoolExecutor(1)  # torch and vLLM keep state by thread, so the engine stays on one

    def ping(self) -> str:
        """Gives its node, or fails if the worker has died."""
        return ray.get_runtime_context().get_node_id()

    def start(self, spec: ModelSpec, config: EngineConfig, device: str) -> None:
        self.engine = self.thread.submit(self.load, spec, config, device).result()

    def stream(self, request: Request) -> Iterator[int | Reply]:
        describe(f"{self.name}: replying")
        yield from streamed(self.engine, request, self.thread)


class RayHost:
    """`pain_cluster.running.streaming.Host`. `sharing` is the number of models that share a node's cores."""

    def __init__(self, cluster: Cluster, name: str, engine: EngineConfig, sharing: int) -> None:
        self.cluster, self.name, self.engine, self.sharing = cluster, name, engine, sharing
        self.actor: Any = None
        self.failed: set[str] = set()  # nodes that couldn't load the model, since it last loaded

    def ready(self, spec: ModelSpec) -> None:
        if self.actor is not None:
            self.ping()
            return
        with self.cluster.phase("loading", f"Loading {self.name}"):
            self._load(spec)
        self.cluster.say(f"{self.name} is live.")

    def ping(self) -> None:
        self._result(self.actor.ping.remote(), self.cluster.config.hang_seconds, self._silent)

    def _load(self, spec: ModelSpec) -> None:
        cluster, config = self.cluster, self.cluster.config
        ranks = cluster.ranks(spec.shape, spec.dtype, self.engine)
        gpus = ranks if cluster.device == "cuda" else 0
        threads = max(cluster.cores() // self.sharing, 1)
        # It reserves no CPU, so that more models than cores can be served, and each can still build its vector.
        worker = ray.remote(StreamingWorker).options(
            num_cpus=0, num_gpus=gpus, label_selector=cluster.avoiding(self.failed, gpus)
        )
        self.actor = worker.remote(f"live {self.name}", threads)
        failed, self.failed = self.failed, set()  # if the other nodes stay busy, the next try may take any
        node = self._result(self.actor.ping.remote(), config.wait_seconds, cluster.no_place(gpus))
        self.failed = failed | {node}
        cluster.downloads.start([node])
        loading = self.actor.start.remote(spec, replace(self.engine, tensor_parallel=ranks), cluster.device)
        self._result(loading, config.load_seconds, f"It was still loading after {config.load_seconds:g} s.")
        self.failed.clear()

    @property
    def _silent(self) -> str:
        return f"Its worker was silent for cluster.hang_seconds={self.cluster.config.hang_seconds:g}."

    def stream(self, request: Request) -> Iterator[int | Reply]:
        items, item = self.actor.stream.remote(request), None
        while not isinstance(item, Reply):
            item = self._result(items, self.cluster.config.hang_seconds, self._silent)
            yield item

    def _result(self, pending: Any, seconds: float, too_late: str) -> Any:
        """Of a call, or the next of a stream. Any failure ends the worker."""
        deadline = time.monotonic() + seconds
        try:
            while not ray.wait([pending], timeout=_LOOK_SECONDS)[0]:
                require(time.monotonic() < deadline, too_late)
            return result_of(next(pending) if isinstance(pending, ray.ObjectRefGenerator) else pending)
        except (Refusal, ray.exceptions.RayError) as error:
            actor, self.actor = self.actor, None
            ray.kill(actor)
            raise error if isinstance(error, Refusal) else Refusal(f"Lost its worker ({cause_of(error)})") from None
