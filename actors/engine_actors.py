"""A worker's engines, each in an actor of its own, since vLLM's process groups are global."""

import itertools
import os
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from actors.cluster import result_of
from actors.engine_host import EngineHost
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import EngineRouter
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import Refusal
from pain_cluster.running.layout import Layout, Seats

_SECONDS_A_CALL = 0.05  # A new request waits about this long at most for the engine to take it.
_ENDING_SECONDS = 60


class LoadedEngine(NamedTuple):
    capacity: int
    batch_size: int
    process: int


class EngineActor(EngineHost):
    """It reserves nothing itself, and uses some of its worker's GPUs. Ray ends it when that worker ends."""

    def __init__(self, name: str, threads: int, gpus: list[str]) -> None:
        super().__init__(name, threads)
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)  # Nothing has imported torch yet.
        self.numbers: dict[Request, int] = {}

    def start(self, spec: ModelSpec, config: EngineConfig, device: str) -> LoadedEngine:
        self.engine = self.load(spec, config, device)
        return LoadedEngine(self.engine.capacity, self.engine.batch_size, os.getpid())

    def work(self, requests: dict[int, Request]) -> dict[int, Reply]:
        """Takes the requests, and steps until any that it has is answered or a moment has passed."""
        for number, request in requests.items():
            self.numbers[request] = number
            self.engine.submit(request)
        finished, deadline = list[tuple[Request, Reply]](), time.monotonic() + _SECONDS_A_CALL
        while self.numbers and not finished and time.monotonic() < deadline:
            finished = self.engine.step()
        return {self.numbers.pop(request): reply for request, reply in finished}


@dataclass(eq=False)
class _Engine:
    actor: Any
    loaded: LoadedEngine
    unsent: dict[int, Request] = field(default_factory=dict)
    unanswered: dict[int, Request] = field(default_factory=dict)


class EngineActors(EngineRouter):
    def __init__(
        self,
        worker: str,
        threads: int,
        specs: Mapping[str, ModelSpec],
        layout: Layout,
        device: str,
        kind: type[EngineActor] = EngineActor,
    ) -> None:
        self.worker, self.specs, self.layout, self.device, self.kind = worker, specs, layout, device, kind
        self.threads = threads if device == "cpu" else max(threads // layout.at_once, 1)
        self.engines: dict[str, _Engine] = {}
        self.seats: Seats = {}
        self.calls: dict[Any, _Engine] = {}
        self.numbers = itertools.count()

    def hold(self, models: frozenset[str]) -> None:
        """Ends the others, and loads those that are missing side by side. Call it while no request is unanswered."""
        result_of(list(self.calls))
        self.calls.clear()
        for model in self.engines.keys() - models:
            _end(self.engines.pop(model))
        self.seats = self.layout.seated(models, self.seats)
        actors = {model: self._actor(model) for model in sorted(models - self.engines.keys())}
        loading = {
            actor.start.remote(self.specs[model], self.layout.engines[model], self.device): model
            for model, actor in actors.items()
        }
        while loading:
            (call,), _ = ray.wait(list(loading))
            model = loading.pop(call)
            try:
                self.engines[model] = _Engine(actors[model], result_of(call))
            except Refusal as refusal:
                raise type(refusal)(f"{model}: {refusal}") from refusal
        self.capacities = {model: engine.loaded.capacity for model, engine in self.engines.items()}
        self.batch_size = sum(engine.loaded.batch_size for engine in self.engines.values())

    def _actor(self, model: str) -> Any:
        context = ray.get_runtime_context()
        gpus = [str(context.get_accelerator_ids()["GPU"][seat]) for seat in self.seats[model]]
        here = NodeAffinitySchedulingStrategy(context.get_node_id(), soft=False)
        kind = ray.remote(self.kind).options(num_cpus=0, scheduling_strategy=here)
        return kind.remote(f"{model} of {self.worker}", self.threads, gpus)

    def submit(self, request: Request) -> None:
        engine, number = self.engines[request.model], next(self.numbers)
        engine.unsent[number] = engine.unanswered[number] = request

    def step(self) -> list[tuple[Request, Reply]]:
        """It waits without a limit, so an engine that hangs comes to silence its worker."""
        for engine in self._to_call():
            self.calls[engine.actor.work.remote(engine.unsent)], engine.unsent = engine, {}
        if not self.calls:
            return []
        (call,), _ = ray.wait(list(self.calls))
        engine = self.calls.pop(call)
        return [(engine.unanswered.pop(number), reply) for number, reply in result_of(call).items()]

    def _to_call(self) -> list[_Engine]:
        busy = [engine for engine in self.engines.values() if engine.unanswered]
        if self.device == "cpu":
            # They take turns with all the cores. The fullest goes first, since a step reads all the weights.
            return sorted(busy, key=lambda engine: -len(engine.unanswered))[:1]
        # A second call waits behind the first, so that a GPU goes on while this process reads the replies.
        under_way = Counter(self.calls.values())
        return [engine for engine in busy for _ in range(2 - under_way[engine])]


def _end(engine: _Engine) -> None:
    """With its tensor-parallel ranks. The next model needs their memory, so it waits until they have gone."""
    process = psutil.Process(engine.loaded.process)
    ranks = process.children(recursive=True)
    ray.kill(engine.actor)
    for rank in ranks:
        with suppress(psutil.NoSuchProcess):
            rank.kill()
    psutil.wait_procs([process, *ranks], _ENDING_SECONDS)
