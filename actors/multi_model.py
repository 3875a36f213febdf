"""The worker and the coordinator for studies whose tests need two models at once."""

from collections.abc import Sequence
from typing import Any

import ray

from actors.cluster import Cluster
from actors.coordinator import ActorSetup, Coordinator
from actors.engine_actors import EngineActors
from actors.machines import machines_in
from actors.scheduler import MultiModelScheduler
from actors.worker import Worker
from pain_cluster.running.layout import Layout, layout_for
from pain_cluster.running.model_leases import Models
from pain_cluster.running.multi_model import ModelSpecs
from pain_cluster.running.study import Study
from pain_cluster.running.unit_runner import UnitRunner


class MultiModelWorker(Worker):
    def run(  # type: ignore[override]
        self,
        specs: ModelSpecs,
        layout: Layout,
        device: str,
        studies: Sequence[Study],
        scheduler: Any,
        writer: Any,
        save_seconds: float,
    ) -> None:
        engines = EngineActors(self.name, self.threads, specs, layout, device)
        runner = UnitRunner(engines, studies)
        while models := ray.get(scheduler.next_models.remote(self.name)):
            engines.hold(models)
            self.work(runner, scheduler, writer, save_seconds)


class MultiModelCoordinator(Coordinator):
    """Its `spec` is a `ModelSpecs`. Workers load only the models that have tests left."""

    def __post_init__(self) -> None:
        super().__post_init__()
        units = (unit for chat in self.chats for unit in chat)
        self.needs = {
            unit.group: Models(self.studies[unit.studies[0]].cost(unit.group).by_model or ()) for unit in units
        }

    def _setup(self, cluster: Cluster, workers: int | None) -> ActorSetup:
        hardware = cluster.hardware  # which waits for a node, if there is none yet
        wanted = Models().union(*self.needs.values())
        sizes = {model: size for model, size in self.spec.sizes.items() if model in wanted}
        layout = layout_for(sizes, self.engine, hardware, machines_in(cluster).gpus, workers)
        return ActorSetup(MultiModelWorker, layout, layout.gpus, MultiModelScheduler, (self.needs, layout.at_once))
