"""Work that is timed a step at a time, so that several kinds can take turns on one machine."""

import resource
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from pain_cluster.bench.model_time import time_model
from pain_cluster.bench.work import Trace
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine, answer_all
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import require
from pain_cluster.running.leases import Unit
from pain_cluster.running.study import Row, Study
from pain_cluster.running.unit_runner import UnitRunner

_PRODUCT_STEPS, _PRODUCTS_A_STEP = 60, 5


class Timing(NamedTuple):
    work: int  # positions, or floating-point operations
    seconds: float


def rate(timings: Sequence[Timing]) -> float:
    return sum(timing.work for timing in timings) / sum(timing.seconds for timing in timings)


Answers = dict[tuple[float, str, str], list[str]]  # by strength, group and test


def answers_in(rows: Iterable[Row]) -> Answers:
    return {(row["strength"], row["group"], row["test"]): [turn["answer"] for turn in row["turns"]] for row in rows}


@dataclass
class Measurement:
    timings: list[Timing]
    memory: int  # the process's peak, in bytes
    # The rest are of whole tests.
    trace: Trace = field(default_factory=dict)
    answers: Answers = field(default_factory=dict)
    positions_asked: int = 0  # with equal requests counted each time
    positions: float = 0  # that went through a block, averaged over the blocks
    seconds_in: dict[str, float] = field(default_factory=dict)  # as `time_model` gives them

    @property
    def seconds(self) -> float:
        return sum(timing.seconds for timing in self.timings)


class Workload(ABC):
    def __init__(self) -> None:
        self.timings: list[Timing] = []

    @abstractmethod
    def _step(self) -> Timing: ...

    @property
    @abstractmethod
    def progress(self) -> float:
        """From 0 to 1, which it is only at the end."""

    def step(self) -> float:
        self.timings.append(self._step())
        return self.progress

    def finish(self) -> Measurement:
        while self.progress < 1:
            self.step()
        on_gpu, resident = torch.cuda.max_memory_reserved(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        return Measurement(self.timings, on_gpu or resident)


class LocalWorkload(Workload):
    @abstractmethod
    def _work(self) -> int:
        """Does one step, and gives how much work it finished."""

    def _step(self) -> Timing:
        started = time.perf_counter()
        return Timing(self._work(), time.perf_counter() - started)


# Makes a workload in the process where it will run, given that process's way to load an engine.
WorkloadFactory = Callable[[Callable[[ModelSpec, EngineConfig, str], Engine]], Workload]


class Tests(LocalWorkload):
    """Whole tests, run as a worker runs them."""

    def __init__(self, engine: Engine, studies: Sequence[Study], groups: Sequence[str]) -> None:
        super().__init__()
        self.tests = sum(study.cost(group).tests for study in studies for group in groups)
        self.runner = UnitRunner(engine, studies)
        self.runner.add(Unit(group, tuple(range(len(studies)))) for group in groups)
        self.trace: Trace = {}
        self.seconds_in = time_model(engine)
        self.rows_by_layer = engine.scheduler.rows_by_layer if hasattr(engine, "scheduler") else np.zeros(1)
        self.rows_of_the_check = self.rows_by_layer.mean()
        self._engine_step, engine.step = engine.step, self._recorded_step  # type: ignore[method-assign]

    def _recorded_step(self) -> list[tuple[Request, Reply]]:
        self.replies = self._engine_step()
        self.trace.update((request, len(reply.tokens)) for request, reply in self.replies)
        return self.replies

    def _work(self) -> int:
        self.runner.step()
        require(not self.runner.failures, f"Tests failed: {self.runner.failures[:1]}")
        return sum(reply.positions for _, reply in self.replies)

    @property
    def progress(self) -> float:
        return self.runner.under_way / self.tests

    def finish(self) -> Measurement:
        measured, tasks = super().finish(), self.runner.finished.values()
        return replace(
            measured,
            trace=self.trace,
            answers=answers_in(row for task in tasks for counted in task.result for row in counted.result),
            positions_asked=sum(task.positions_asked for task in tasks),
            positions=self.rows_by_layer.mean() - self.rows_of_the_check,
            seconds_in=dict(self.seconds_in),
        )


class Batches(LocalWorkload):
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


class Products(LocalWorkload):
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
