"""Where a worker puts its engines, when its tests need two models at once.

Each engine is a process. A worker's GPUs are on one node, and none of them holds more than two models.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from pain_cluster.engines.config import WORKING_BYTES, EngineConfig
from pain_cluster.engines.limits import least_kv_tokens
from pain_cluster.errors import Refusal
from pain_cluster.models.config import DTYPE_BYTES
from pain_cluster.models.shape import Shape
from pain_cluster.running.hardware import AMPLE_KV_TOKENS, GIB, LEAST_KV_TOKENS, Hardware, ranks_for
from pain_cluster.running.model_leases import routes

Seats = dict[str, tuple[int, ...]]  # the GPUs of each model, counted within its worker


class Misfit(Refusal):
    """The models can't be placed on these machines."""


class ModelSize(NamedTuple):
    shape: Shape
    dtype: str
    max_length: int

    @property
    def weights(self) -> int:
        return self.shape.parameters * DTYPE_BYTES[self.dtype]


@dataclass(frozen=True)
class Layout:
    sizes: Mapping[str, ModelSize]
    engines: Mapping[str, EngineConfig]
    gpus: int  # of each worker; 0 on a CPU
    at_once: int  # If these are fewer than all the models, a worker changes one at a time as their tests run out.
    workers: int  # that the known nodes will have

    @property
    def changes_models(self) -> bool:
        return self.at_once < len(self.sizes)

    @property
    def routes(self) -> list[list[frozenset[str]]]:
        """What each worker would hold in turn, if all were equally fast."""
        if not self.changes_models:
            return [[frozenset(self.sizes)]] * self.workers
        return routes(list(map(frozenset, combinations(self.sizes, 2))), self.workers)

    @property
    def loads(self) -> int:
        changes = (zip([frozenset(), *route], route, strict=False) for route in self.routes)
        return sum(len(after - before) for route in changes for before, after in route)

    def ranks(self, model: str) -> int:
        return self.engines[model].tensor_parallel or 1

    def seated(self, models: frozenset[str], before: Seats | None = None) -> Seats:
        """Models that were there `before` stay where they are. Others take the emptiest GPUs, the largest first."""
        # A worker that could hold all keeps each one's place even for fewer, since memory is divided by those places.
        wanted = models if self.changes_models else self.sizes.keys()
        seats = {model: gpus for model, gpus in (before or {}).items() if model in wanted and self.changes_models}
        for model in sorted(wanted - seats.keys(), key=lambda name: (-self._weights_a_gpu(name), name)):
            held = self._weights_by_gpu(seats)
            emptiest = sorted(range(self.gpus), key=lambda gpu: (len(held[gpu]), sum(held[gpu])))
            seats[model] = tuple(sorted(emptiest[: self.ranks(model)]))
        return {model: seats[model] for model in models}

    @property
    def busy_share(self) -> float:
        """Of its GPUs' time, if a model's work goes with its size. The fullest GPU sets the pace."""
        if self.changes_models or not self.gpus:
            return 1.0
        held = list(map(sum, self._weights_by_gpu(self.seated(frozenset(self.sizes)))))
        return sum(held) / max(held) / self.gpus

    def _weights_a_gpu(self, model: str) -> float:
        return self.sizes[model].weights / self.ranks(model)

    def _weights_by_gpu(self, seats: Seats) -> list[list[float]]:
        return [[self._weights_a_gpu(m) for m, gpus in seats.items() if gpu in gpus] for gpu in range(self.gpus)]

    def with_memory(self, memory: int) -> "Layout | None":
        """Models that can meet on a GPU divide what its `memory` has left, or the layout is None if that is too little.

        vLLM would size a KV cache by watching the GPU's free memory, which a neighbour changes. So it is told the size.
        """
        seats = {} if self.changes_models else self.seated(frozenset(self.sizes))
        if any(len(held) > 2 for held in self._weights_by_gpu(seats)):
            return None

        def meet(one: str, other: str) -> bool:
            if self.changes_models:
                return self.ranks(one) + self.ranks(other) > self.gpus
            return not set(seats[one]).isdisjoint(seats[other])

        engines, fixed = dict(self.engines), {m: self._weights_a_gpu(m) + WORKING_BYTES for m in self.sizes}
        for model, (shape, dtype, max_length) in self.sizes.items():
            if neighbours := [fixed[other] for other in fixed if other != model and meet(model, other)]:
                engine, token_bytes = engines[model], shape.kv_numbers(self.ranks(model)) * DTYPE_BYTES[dtype]
                room = (engine.gpu_memory * memory - fixed[model] - max(neighbours)) / 2
                if room < (engine.kv_tokens or max(LEAST_KV_TOKENS, least_kv_tokens(max_length))) * token_bytes:
                    return None
                tokens = engine.kv_tokens or int(room / token_bytes)
                engines[model] = replace(engine, kv_tokens=tokens, gpu_memory=(fixed[model] + room) / memory)
        return replace(self, engines=engines)


def layout_for(
    sizes: Mapping[str, ModelSize], engine: EngineConfig, hardware: Hardware, nodes: Sequence[int], workers: int | None
) -> Layout:
    """`nodes` has the number of GPUs of each node, and `workers` is the setting.

    It prefers room for those workers, then KV caches that hold full batches, then no idle GPU, then the fewest loads.
    """
    alone = {model: _ranks(model, size, engine, hardware, max(nodes)) for model, size in sizes.items()}
    largest = sorted(sizes, key=lambda model: -sizes[model].weights)[:2]
    weights = sum(sizes[model].weights for model in largest)
    needs = f"{' and '.join(largest)} must be loaded at once, and their weights take {weights / GIB:.0f} GiB"
    if hardware.device == "cpu":
        if weights >= 0.8 * hardware.memory:
            raise Misfit(f"{needs}. This machine has no GPU and {hardware.memory / GIB:.0f} GiB of memory.")
        return Layout(sizes, _split(engine, alone), 0, len(largest), workers or len(nodes))

    def merit(layout: Layout) -> tuple[int, bool, int, int]:
        caches = [config.kv_tokens or AMPLE_KV_TOKENS for config in layout.engines.values()]
        ample = bool(engine.kv_tokens) or min(caches) >= AMPLE_KV_TOKENS
        return min(layout.workers, workers or 1), ample, layout.workers * layout.gpus, -layout.loads

    candidates = (layout.with_memory(hardware.memory) for layout in _layouts(sizes, engine, hardware, nodes, workers))
    if not (fitting := list(filter(None, candidates))):
        has = f"{max(nodes)} × {hardware.name} ({hardware.memory / GIB:.0f} GiB each)"
        raise Misfit(
            f"{needs}, which with their KV caches doesn't fit {has}. "
            "A worker's models are on one node, so use nodes with more or larger GPUs."
        )
    return max(fitting, key=merit)


def _layouts(
    sizes: Mapping[str, ModelSize], engine: EngineConfig, hardware: Hardware, nodes: Sequence[int], workers: int | None
) -> Iterator[Layout]:
    """Two models that would each take a whole node may both fit if each is held to half of it."""
    for most in dict.fromkeys([max(nodes), max(nodes) // 2 or 1]):
        try:
            ranks = {model: _ranks(model, size, engine, hardware, most) for model, size in sizes.items()}
        except Misfit:
            continue
        widest = sorted(ranks.values(), reverse=True)
        shapes = [(gpus, len(sizes)) for gpus in range(widest[0], sum(widest) + 1)]
        shapes += [(widest[0], 2), (sum(widest[:2]), 2)] if len(sizes) > 2 else []
        for gpus, at_once in shapes:
            if room := sum(count // gpus for count in nodes):
                yield Layout(sizes, _split(engine, ranks), gpus, at_once, min(room, workers or room))


def _ranks(model: str, size: ModelSize, engine: EngineConfig, hardware: Hardware, gpus: int) -> int:
    try:
        return ranks_for(size.shape, size.dtype, engine, hardware, gpus)
    except Refusal as refusal:
        raise Misfit(f"{model}: {refusal}") from refusal


def _split(engine: EngineConfig, ranks: Mapping[str, int]) -> dict[str, EngineConfig]:
    return {model: replace(engine, tensor_parallel=count) for model, count in ranks.items()}
