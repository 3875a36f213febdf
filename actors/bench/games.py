"""Times matches as a worker plays them, with each engine in an actor of its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from actors.bench.timing import time_workloads
from actors.cluster import Cluster, result_of
from actors.engine_actors import EngineActor, EngineActors
from actors.machines import machines_in
from pain_cluster.bench import games
from pain_cluster.bench.config import BenchConfig
from pain_cluster.bench.engine_figures import Figures
from pain_cluster.bench.workloads import Batches, LocalWorkload, WorkloadFactory
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import require
from pain_cluster.preparation.model import Model
from pain_cluster.running.layout import layout_for
from pain_cluster.running.leases import Unit
from pain_cluster.running.multi_model import ModelSpecs
from pain_cluster.running.study import Study
from pain_cluster.running.unit_runner import UnitRunner


class CountingEngineActor(EngineActor):
    def rows(self) -> float:
        """That have gone through a block, averaged over the blocks."""
        return float(self.engine.scheduler.rows_by_layer.mean())  # type: ignore[attr-defined]


class Matches(LocalWorkload):
    def __init__(self, engines: EngineActors, study: Study, groups: Sequence[str]) -> None:
        super().__init__()
        engines.hold(frozenset(engines.specs))
        self.engines, self.runner = engines, UnitRunner(engines, [study])
        self.runner.add(Unit(group, (0,)) for group in groups)
        self.matches, self.rows_of_the_check = sum(study.cost(group).tests for group in groups), self._rows()
        self.replies: dict[Request, Reply] = {}
        self.asked: Counter[Request] = Counter()
        self._engines_step, engines.step = engines.step, self._recorded_step  # type: ignore[method-assign]

    def _rows(self) -> float:
        return sum(result_of([engine.actor.rows.remote() for engine in self.engines.engines.values()]))

    def _recorded_step(self) -> list[tuple[Request, Reply]]:
        self.replies.update(answered := self._engines_step())
        self.asked.update({request: len(self.runner.tasks.askers[request]) for request, _ in answered})
        return answered

    def _work(self) -> int:
        self.runner.step()
        require(not self.runner.failures, f"Matches failed: {self.runner.failures[:1]}")
        return 0  # The engines count it.

    @property
    def progress(self) -> float:
        return self.runner.under_way / self.matches

    def finish(self) -> games.PlayedMatches:
        measured, rows = super().finish(), self._rows() - self.rows_of_the_check
        self.engines.hold(frozenset())
        played = {"matches": self.matches, "replies": self.replies, "asked": self.asked, "positions": rows}
        return games.PlayedMatches(measured.timings, measured.memory, **played)  # type: ignore[arg-type]


def time_games(config: BenchConfig, model: Model, cluster: Cluster) -> Figures:
    """A pilot with half of the first seed's matches gives the baseline real requests to be timed on."""
    device, cores = cluster.device, cluster.cores()
    study = games.games_study(config, model, 10 if device == "cuda" else 1)
    specs = ModelSpecs(dict.fromkeys(games.PLAYERS, model.spec())).serving([study])
    layout = layout_for(specs.sizes, config.engine, cluster.hardware, machines_in(cluster).gpus, workers=1)
    groups, spec = games.crossing_groups(study), specs[games.PLAYERS[0]]

    def playing(some: Sequence[str]) -> WorkloadFactory:
        engines = partial(EngineActors, "bench", cores, specs, layout, device, CountingEngineActor)
        return lambda _: Matches(engines(), cast(Study, study), some)

    pilot = time_workloads(cluster, layout.gpus, {"a pilot": playing(groups[:20:2])})["a pilot"]
    assert isinstance(pilot, games.PlayedMatches)
    sizes = config.reference_batches or ([16, 64, 128] if device == "cuda" else [4, 16, 32])
    batches = games.baseline_batches(pilot, sizes)
    # With room for every batch whole, and no more.
    longest = max(len(request.tokens) + request.max_tokens for batch in batches for request in batch)
    spec = replace(spec, longest_request=longest)
    padded = EngineConfig("reference", batch_size=max(sizes), batch_tokens=max(sizes) * spec.max_length)
    workloads = {"ours": playing(groups), "reference": lambda load: Batches(load(spec, padded, device), batches)}
    ours, baseline = time_workloads(cluster, layout.gpus, workloads).values()
    assert isinstance(ours, games.PlayedMatches)
    return games.games_figures(ours, baseline, batches, spec)
