"""Our engine beside the other ways of running the same tests."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median

from pain_cluster.bench import work
from pain_cluster.bench.config import BenchConfig
from pain_cluster.bench.engine_figures import EngineFigures, Figures
from pain_cluster.bench.instant import InstantEngine
from pain_cluster.bench.release import ReleaseTests, release_source
from pain_cluster.bench.workloads import Batches, Measurement, Products, Tests, WorkloadFactory, rate
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.engines import vllm
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Engine
from pain_cluster.engines.interventions import Ablate, Add
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Request, Sampling
from pain_cluster.preparation.model import Model
from pain_cluster.running.hardware import GIB

Timer = Callable[[dict[str, WorkloadFactory]], dict[str, Measurement]]
_SAMPLE_SHARE = 1 / 3  # each baseline, at each batch size, is timed on about this much of the work that ours does


@dataclass(frozen=True)
class _WithoutLayer(ModelSpec):
    def load(self, config: EngineConfig, device: str) -> Engine:
        return vllm.start(self.unpack(device), config, hooks=False)


class SideBySide:
    def __init__(self, config: BenchConfig, model: Model, ranks: int, time_workloads: Timer) -> None:
        self.config, self.model, self.time_workloads = config, model, time_workloads
        self.device, self.gpu = model.compute.device, model.compute.device == "cuda"
        self.engine = replace(config.engine, tensor_parallel=ranks)
        self.strengths = config.strengths or [float(config.strength or 0)]
        self.studies, self.tests = [], 0
        for strength in self.strengths:
            (plan := ButtonsPlan(replace(config, strength=strength))).check(model)
            self.studies.append(plan.study(model))
            self.tests += plan.tests
        self.spec = model.spec().serving(self.studies)
        self.groups = [group for chat in self.studies[0].groups() for group in chat]
        # The baselines start together with ours, so their samples come from a run with simulated answers.
        instant = InstantEngine(model.chat_format, config.design)
        self.rehearsal = Tests(instant, self.studies, self.groups).finish().trace

    def engines(self) -> Figures:
        device, dtype, parts = self.device, self.model.dtype, set(self.config.parts)
        factories = {"ours": self._tests(self.engine, self.groups), "products": lambda _: Products(device, dtype)}
        sizes = self.config.reference_batches or ([16, 64, 128] if self.gpu else [1, 4, 8])
        reference = self._sample(sizes) if {"paper", "baselines"} & parts else []
        if reference:
            # With room for every batch whole, or it would be timed at smaller sizes than those named.
            padded = EngineConfig("reference", batch_size=max(sizes), batch_tokens=max(sizes) * self.spec.max_length)
            factories["reference"] = self._batches(self.spec, padded, reference)
        if "baselines" in parts:
            uncached = self._sample([256 if self.gpu else 8])
            salted = self.groups[: math.ceil(len(self.groups) * _SAMPLE_SHARE)]
            factories["cache off"] = self._batches(self.spec, self._uncached(uncached), uncached)
            factories["salted"] = self._tests(replace(self.engine, prefix_cache="salted"), salted)
        if "sharing" in parts:
            factories["sharing off"] = self._tests(replace(self.engine, share_rows=False), self.groups)
        with ExitStack() as stack:
            if "release" in parts:
                factories["release"] = self._release(stack.enter_context(release_source()))
            measured = self.time_workloads(factories)
        yield from EngineFigures(measured, self.spec, self.engine.tensor_parallel or 1).all(list(map(len, reference)))

    def layer(self) -> Figures:
        # No stop tokens, or the unsteered engine could do less work by answering differently.
        steered = [request._replace(max_tokens=3, stop=()) for request in self.rehearsal if request.spans]
        size = 64 if self.gpu else 1
        batches = work.batches(steered or list(self.rehearsal), size, self.config.layer_rounds)
        yield "vLLM with no steering layer", self._against_plain_vllm("the layer", self.spec, batches, batches)

    def every_layer(self) -> Figures:
        """Free text with an addition of its own at each layer, as a control vector has, and then with an ablation."""
        size, tokens = (256, 128) if self.gpu else (16, 8)
        starts = dict.fromkeys(Request(request.tokens[-tokens:], tokens) for request in self.rehearsal)
        # The seeds only keep equal prompts from running as one.
        requests = (start._replace(sampling=Sampling(seed=n)) for n, start in enumerate(itertools.cycle(starts)))
        plain = [list(itertools.islice(requests, size)) for _ in range(math.ceil(self.config.layer_rounds / 4))]
        layers, spec = range(self.spec.shape.depth), replace(self.spec, interventions=True)
        vectors = [self.model.vector.random_like(layer).values for layer in layers]
        steerings = {
            "an addition": tuple(Add(vectors[layer], layer, 1 / len(layers)) for layer in layers),
            "an ablation": (Ablate(self.model.vector.values, layers),),
        }
        for name, steering in steerings.items():
            steered = [[request._replace(interventions=steering) for request in batch] for batch in plain]
            yield f"{name} at every layer", self._against_plain_vllm("steering", spec, steered, plain)

    def _against_plain_vllm(
        self, what: str, spec: ModelSpec, steered: list[list[Request]], plain: list[list[Request]]
    ) -> dict[str, float]:
        config = self._uncached(plain)
        without = self._batches(_WithoutLayer(**vars(self.spec)), config, plain)
        measured = self.time_workloads({"with": self._batches(spec, config, steered), "without": without})
        pairs = zip(measured["with"].timings, measured["without"].timings, strict=True)
        ratios = sorted(a.seconds / b.seconds for a, b in pairs)
        outside = max(math.floor(len(ratios) / 2 - 0.98 * math.sqrt(len(ratios))) - 1, 0)  # the sign test's interval
        return {
            f"time with {what} over time without, median": median(ratios),
            "its 95% interval, from": ratios[outside],
            "its 95% interval, to": ratios[-1 - outside],
            "positions a second": rate(measured["without"].timings),
            "peak GiB": measured["without"].memory / GIB,
            f"peak GiB with {what}": measured["with"].memory / GIB,
        }

    def _sample(self, sizes: Sequence[int]) -> list[list[Request]]:
        """Batches of each size, with every size spread evenly through the list."""
        floor = work.layered_floor(self.rehearsal, self.spec.layer, self.spec.shape.depth)
        requests = floor * _SAMPLE_SHARE / work.uncached(self.rehearsal) * len(self.rehearsal)
        return work.interleaved(work.batches(list(self.rehearsal), n, max(round(requests / n), 2)) for n in sizes)

    def _uncached(self, batches: list[list[Request]]) -> EngineConfig:
        room = None if self.gpu else (max(map(len, batches)) + 1) * self.spec.max_length
        return replace(self.engine, prefix_cache="off", kv_tokens=room)

    # These hand on plain values, since a factory is sent to another process.
    def _tests(self, config: EngineConfig, groups: list[str]) -> WorkloadFactory:
        spec, device, studies = self.spec, self.device, self.studies
        return lambda load: Tests(load(spec, config, device), studies, groups)

    def _release(self, source: Path) -> WorkloadFactory:
        settings, strengths, device = asdict(replace(self.config, engine=self.engine)), self.strengths, self.device
        return lambda _: ReleaseTests(source, settings, strengths, device)

    def _batches(self, spec: ModelSpec, config: EngineConfig, batches: list[list[Request]]) -> WorkloadFactory:
        device = self.device
        return lambda load: Batches(load(spec, config, device), batches)
