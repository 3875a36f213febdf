"""Runs studies that share one loaded model: a scheduler, a writer and a pool of workers."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from actors.cluster import Cluster, cause_of
from actors.pool import WorkerPool
from actors.scheduler import Scheduler
from actors.standby import Standby, new_launch_id
from actors.writer import Writer
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.errors import Refusal, require
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.growing import work_left
from pain_cluster.running.leases import Unit
from pain_cluster.running.messages import Status
from pain_cluster.running.study import SchedulerOptions, Study

_POLL_SECONDS = 0.25
_SAVING_SECONDS = 45  # for workers to end their step and hand in what has finished
_CLOSING_SECONDS = 10  # for the writer to end its shard and release its locks


@dataclass
class Coordinator:
    spec: ModelSpec
    engine: EngineConfig
    studies: Sequence[Study]
    folders: Sequence[RunFolder]
    standby: Standby | None = None

    def __post_init__(self) -> None:
        self.spec = self.spec.serving(self.studies)
        left = [work_left(study, folder) for study, folder in zip(self.studies, self.folders, strict=True)]
        self.studies = [study for study, _ in left]
        self.chats, self.tests = self._missing([done for _, done in left])

    def _missing(self, done: list[set[str]]) -> tuple[list[list[Unit]], int]:
        """Groups with the same id in several studies make one unit."""
        chats: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
        chat_of: dict[str, str] = {}
        tests = 0
        for i, study in enumerate(self.studies):
            for groups in study.groups():
                for group in groups:
                    if group not in done[i]:
                        chat = chats[chat_of.setdefault(group, groups[0])]
                        chat[group] = (*chat.get(group, ()), i)
                        tests += study.cost(group).tests
        shared: dict[tuple[int, ...], tuple[int, ...]] = {}  # one tuple for all the units that can share it
        return [[Unit(g, shared.setdefault(i, i)) for g, i in chat.items()] for chat in chats.values()], tests

    def run(self, cluster: Cluster, workers: int | None, watch: Callable[[Status], None]) -> Status:
        """Returns when every test is saved or recorded as failed. However it ends, what has finished is saved."""
        ranks = cluster.ranks(self.spec.shape, self.spec.dtype, self.engine)
        cluster.connect()
        launch, standby = self.standby.hand_over(self.engine.name, workers) if self.standby else (new_launch_id(), {})
        attempts, options = cluster.config.attempts, getattr(self.studies[0], "scheduler_options", SchedulerOptions())
        scheduler = _on_this_node(Scheduler, launch).remote(launch, self.chats, self.tests, attempts, options)
        writer = _on_this_node(Writer, launch).remote(launch, list(self.folders), scheduler)
        spec, studies = ray.put(self.spec), ray.put(self.studies)
        engine, save_seconds = replace(self.engine, tensor_parallel=ranks), cluster.config.save_seconds

        def start(worker: Any) -> Any:
            return worker.run.remote(spec, engine, cluster.device, studies, scheduler, writer, save_seconds)

        pool, status = WorkerPool(cluster, launch, workers, ranks, scheduler, start, standby), Status(self.tests)
        try:
            pool.update(status)  # so that the workers' processes start beside the writer's
            while True:
                status, _ = ray.get([scheduler.status.remote(), writer.ping.remote()])
                require(status.error is None, str(status.error))
                watch(status)
                if status.finished:
                    return status
                pool.update(status)
                about_to_end = status.done + status.under_way + status.tests_per_second * _POLL_SECONDS >= self.tests
                time.sleep(_POLL_SECONDS / 5 if about_to_end else _POLL_SECONDS)
        except (KeyboardInterrupt, Refusal):
            if status.silence and not status.error:
                cluster.say("Stopping, and saving what has finished...")
                ray.get(scheduler.stop.remote())
                pool.wait_for_saves(status, _SAVING_SECONDS)
            raise
        except ray.exceptions.RayError as error:
            raise Refusal(f"The scheduler or the writer died ({cause_of(error)}). Launch again to go on.") from error
        finally:
            pool.close()
            ray.wait([writer.close.remote()], timeout=_CLOSING_SECONDS)
            ray.kill(writer)
            ray.kill(scheduler)


def _on_this_node(actor: type, launch: str) -> Any:
    """The launcher's node has the run folder, and without it the run ends anyway."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(actor).options(name=f"{actor.__name__.lower()}-{launch}", num_cpus=0, scheduling_strategy=here)
