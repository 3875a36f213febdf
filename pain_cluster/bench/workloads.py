"""Work that is timed a step at a time, so that several kinds can take turns on one machine."""

import resource
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from pain_cluster.bench.work import Trace
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine, answer_all
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import require
from pain_cluster.running.leases import Unit
from pain_cluster.running.study import Study
from pain_cluster.running.unit_runner import UnitRunner

_PRODUCT_STEPS, _PRODUCTS_A_STEP = 60, 5


class Timing(NamedTuple):
    work: int  # positions, or floating-point operations
    seconds: float


def rate(timings: Sequence[Timing]) -> float:
    return sum(timing.work for timing in timings) / sum(timing.seconds for timing in timings)


class Measurement(NamedTuple):
    timings: list[Timing]
    memory: int  # the process's peak, in bytes
    trace: Trace
    positions_asked: int  # with equal requests counted each time


class Workload(ABC):
    def __init__(self) -> None:
        self.timings: list[Timing] = []
        self.trace: Trace = {}
        self.positions_asked = 0

    @abstractmethod
    def _work(self) -> int:
        """Does one step, and gives how much work it finished."""

    @property
    @abstractmethod
    def progress(self) -> float:
        """From 0 to 1, which it is only at the end."""

    def step(self) -> float:
        started = time.perf_counter()
        work = self._work()
        self.timings.append(Timing(work, time.perf_counter() - started))
        return self.progress

    def finish(self) -> Measurement:
        while self.progress < 1:
            self.step()
        on_gpu, resident = torch.cuda.max_memory_reserved(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return Measurement(self.timings, on_gpu or resident, self.trace, self.positions_asked)


# Makes a workload in the process where it will run, given that process's way to load an engine.
WorkloadFactory = Callable[[Callable[[ModelSpec, EngineConfig, str], Engine]], Workload]


class Tests(Workload):
    """Whole tests, run as a worker runs them."""

    def __init__(self, engine: Engine, study: Study, groups: Sequence[str]) -> None:
        super().__init__()
        self.tests = sum(study.cost(group).tests for group in groups)
        self.runner = UnitRunner(engine, [study])
        self.runner.add(Unit(group, (0,)) for group in groups)
        self._engine_step, engine.step = engine.step, self._recorded_step  # type: ignore[method-assign]

    def _recorded_step(self) -> list[tuple[Request, Reply]]:
        self.replies = self._engine_step()
        self.trace.update((request, len(reply.tokens)) for request, reply in self.replies)
        return self.replies

    def _work(self) -> int:
        self.runner.step()
        require(not self.runner.failures, f"Tests failed: {self.runner.failures[:1]}")
        if not self.runner.busy:
            self.positions_asked = sum(task.positions_asked for task in self.runner.finished.values())
        return sum(reply.positions for _, reply in self.replies)

    @property
    def progress(self) -> float:
        return self.runner.under_way / self.tests


class Batches(Workload):
    """One batch of requests a step."""

    def __init__(self, engine: Engine, batches: Sequence[list[Request]]) -> None:
        super().__init__()
        self.engine, self.batches = engine, batches

    def _work(self) -> int:
        replies = answer_all(self.engine, self.batches[len(self.timings)])
        for reply in replies:
            require(reply.error is None, f"A request failed: {reply.error}.")
        return sum(reply.positions for reply in replies)

    @property
    def progress(self) -> float:
        return len(self.timings) / len(self.batches)


class Products(Workload):
    """A large matrix product, by whichever of torch's ways is fastest here."""

    def __init__(self, device: str, dtype: str) -> None:
        super().__init__()
        rows, width = (8192, 8192) if device == "cuda" else (512, 2048)
        self.operations = 2 * rows * width * width
        x, weight = (torch.randn(n, width, device=device, dtype=getattr(torch, dtype)) for n in (rows, width))
        ways: list[Callable[[], torch.Tensor]] = [lambda: torch.nn.functional.linear(x, weight)]
        if device == "cpu" and dtype == "float32" and torch.backends.mkldnn.is_available():
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
            ways.append(lambda: torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], ""))
        best = dict.fromkeys(ways, 0.0)
        for self.product in ways * 5:
            self.step()
            best[self.product] = max(best[self.product], rate([self.timings.pop()]))
        self.product = max(best, key=best.__getitem__)

    def _work(self) -> int:
        for _ in range(_PRODUCTS_A_STEP):
            result = self.product()
        result[0, 0].item()  # waits for a GPU
        return _PRODUCTS_A_STEP * self.operations

    @property
    def progress(self) -> float:
        return len(self.timings) / _PRODUCT_STEPS
