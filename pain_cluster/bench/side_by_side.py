"""Our engine beside the other ways of running the same tests."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import Any

from pain_cluster.bench import engines, work
from pain_cluster.bench.config import BenchConfig
from pain_cluster.bench.engines import Timing
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.engines.config import EngineConfig
from pain_cluster.preparation.model import Model
from pain_cluster.running.hardware import GIB

Figures = Iterator[tuple[str, dict[str, Any]]]


class SideBySide:
    def __init__(self, config: BenchConfig, model: Model, ranks: int) -> None:
        self.config, self.model, self.device = config, model, model.compute.device
        self.engine = replace(config.engine, tensor_parallel=ranks)
        plan = ButtonsPlan(config)
        plan.check(model)
        self.tests, self.study = plan.tests, plan.study(model)
        self.package = model.package().serving([self.study])
        self.groups = [group for chat in self.study.groups() for group in chat]

    def _call(self, doing: str, function: Any, *args: Any) -> Any:
        return self.model.compute.call(f"Timing {doing}", self.model.shape, self.model.dtype, function, *args)

    def _run(self, doing: str, function: Any, engine: EngineConfig, *args: Any) -> Any:
        return self._call(doing, function, self.package, engine, self.device, *args)

    def _row(self, timing: Timing, positions: int) -> dict[str, Any]:
        """For a set-up that must compute `positions`, at the rate of `timing`."""
        seconds = positions / timing.rate
        return {
            "tests a second": self.tests / seconds,
            "ours is faster by": seconds / self.timing.seconds,
            "positions a test": positions / self.tests,
            "positions over the floor": positions / self.floor,
            "positions a second": timing.rate,
            "share of its work that was timed": timing.positions / positions,
            "peak GiB": timing.memory / GIB,
        }

    def ours(self) -> Figures:
        self.timing, self.trace, self.asked = self._run(
            "ours", engines.run_groups, self.engine, self.study, self.groups
        )
        self.floor = work.floor(self.trace)
        yield "ours", self._row(self.timing, self.timing.positions)
        best = self._call("matrix products", engines.product_rate, self.device, self.model.dtype)
        reached = 2 * self.model.shape.block_parameters * self.timing.rate / (self.engine.tensor_parallel or 1)
        yield "machine", {"tests": self.tests, "matrix products, GFLOP/s": best / 1e9, "share we reach": reached / best}

    def baselines(self) -> Figures:
        gpu = self.device == "cuda"
        sizes = sorted(self.config.reference_batches or ([16, 64, 128] if gpu else [1, 4, 12]))
        samples = {size: engines.sample(self.trace, size) for size in sizes}
        timings = self._run("the reference engine", engines.run_samples, EngineConfig("reference"), samples)
        best = max(timings, key=lambda size: timings[size].rate)
        yield "reference, positions a second by batch size", {str(size): t.rate for size, t in timings.items()}
        yield f"reference at batch size {best}, the paper's method", self._row(timings[best], self.asked)
        yield "the same, with equal requests run once", self._row(timings[best], work.uncached(self.trace))

        size = 256 if gpu else 6
        uncached, samples = replace(self.engine, prefix_cache="off"), {size: engines.sample(self.trace, size)}
        timings = self._run("vLLM with no cache", engines.run_samples, uncached, samples)
        yield "vLLM, prefix cache off", self._row(timings[size], work.uncached(self.trace))

        salted, groups = replace(self.engine, prefix_cache="salted"), self.groups[: 512 if gpu else 4]
        timing, _, _ = self._run("vLLM with a salted cache", engines.run_groups, salted, self.study, groups)
        yield "vLLM, cache salted by the schedule", self._row(timing, work.salted(self.trace))

    def layer(self) -> Figures:
        steered = {request: generated for request, generated in self.trace.items() if request.spans}
        batch = engines.sample(steered or self.trace, 64 if self.device == "cuda" else 2)[0]
        ratios = self._run("the steering layer", engines.layer_cost, self.engine, batch, self.config.layer_rounds)
        yield (
            "vLLM with no steering layer",
            {
                "tests a second": self.tests / self.timing.seconds * median(ratios),
                "time with the layer over time without, median": median(ratios),
                "least": min(ratios),
                "greatest": max(ratios),
            },
        )
