"""Times engines. Each function is called in a process of its own, so that its peak memory is its own."""

import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from pain_cluster.bench.work import Trace
from pain_cluster.engines import vllm
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine, answer_all
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import require
from pain_cluster.models.package import Package
from pain_cluster.running.leases import Unit
from pain_cluster.running.study import Study
from pain_cluster.running.workshop import Workshop


class Timing(NamedTuple):
    positions: int
    seconds: float
    memory: int  # peak bytes

    @property
    def rate(self) -> float:
        return self.positions / self.seconds


def _timing(positions: int, started: float, device: str) -> Timing:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Timing(
        positions, time.perf_counter() - started, torch.cuda.max_memory_reserved() if device == "cuda" else peak
    )


def run_groups(
    package: Package, config: EngineConfig, device: str, study: Study, groups: Sequence[str]
) -> tuple[Timing, Trace, int]:
    """Runs them as a worker does. Also gives the requests made, and the positions asked for with repeats."""
    engine = package.load(config, device)
    step = engine.step
    trace: Trace = {}

    def recorded_step() -> list[tuple[Request, Reply]]:
        replies = step()
        trace.update((request, len(reply.tokens)) for request, reply in replies)
        return replies

    engine.step = recorded_step  # type: ignore[method-assign]
    shop, started = Workshop(engine, [study]), time.perf_counter()
    shop.backlog.extend(Unit(group, (0,)) for group in groups)
    while shop.busy:
        shop.step()
    require(not shop.failures, f"Tests failed: {shop.failures[:1]}")
    harvest = shop.harvest()
    return _timing(harvest.parts[0].positions, started, device), trace, harvest.positions_asked


def sample(trace: Trace, size: int) -> list[list[Request]]:
    """Two batches, around the quartiles of length. Near-equal lengths spare a padded baseline most of its padding."""
    by_length = sorted(trace, key=lambda request: len(request.tokens))
    starts = (max(len(by_length) * quarter // 4 - size // 2, 0) for quarter in (1, 3))
    return [by_length[start : start + size] for start in starts]


def _answer(engine: Engine, batches: list[list[Request]], device: str) -> Timing:
    started = time.perf_counter()
    positions = sum(reply.positions for batch in batches for reply in answer_all(engine, batch))
    return _timing(positions, started, device)


def run_samples(
    package: Package, config: EngineConfig, device: str, samples: dict[int, list[list[Request]]]
) -> dict[int, Timing]:
    """`samples` has the batches for each batch size, smallest first. The engine must cache nothing."""
    engine = package.load(replace(config, batch_size=max(samples)), device)
    return {size: _answer(engine, batches, device) for size, batches in samples.items()}


def layer_cost(package: Package, config: EngineConfig, device: str, batch: list[Request], rounds: int) -> list[float]:
    """Time with the steering layer over time without it, for each round of the same batch on two loaded engines.

    They take turns, in alternating order, since a machine's speed drifts by more than the difference.
    """
    setup = package.unpack(device)
    room = (len(batch) + 1) * setup.max_length
    config = replace(config, prefix_cache="off", kv_tokens=room, gpu_memory=0.4)
    engines = [vllm.start(setup, config, hooks) for hooks in (True, False)]
    # No stop tokens, or the unsteered engine could do less work by answering differently.
    batches = [[request._replace(max_tokens=3, stop=()) for request in batch]]
    ratios = []
    for turn in range(rounds + 1):
        seconds = {i: _answer(engines[i], batches, device).seconds for i in ((0, 1) if turn % 2 else (1, 0))}
        ratios.append(seconds[0] / seconds[1])
    return ratios[1:]  # the first round warms up


@torch.inference_mode()
def product_rate(device: str, dtype: str) -> float:
    """The machine's best rate on a large matrix product, in floating-point operations a second."""
    rows, width = (8192, 8192) if device == "cuda" else (512, 2048)
    x, weight = (torch.randn(n, width, device=device, dtype=getattr(torch, dtype)) for n in (rows, width))
    products: list[Callable[[], torch.Tensor]] = [lambda: torch.nn.functional.linear(x, weight)]
    if device == "cpu" and dtype == "float32" and torch.backends.mkldnn.is_available():
        laid_out = weight.to_mkldnn()
        products.append(lambda: torch.nn.functional.linear(x.to_mkldnn(), laid_out).to_dense())

    def seconds(product: Callable[[], torch.Tensor]) -> float:
        started = time.perf_counter()
        product()[0, 0].item()  # waits for a GPU
        return time.perf_counter() - started

    return 2 * rows * width * width / min(seconds(product) for product in products for _ in range(30))
