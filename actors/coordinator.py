"""Runs studies that share one loaded model: a scheduler, a writer and a pool of workers."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from actors.cluster import Cluster, cause_of
from actors.pool import WorkerPool
from actors.scheduler import Scheduler
from actors.standby import Standby, new_launch_id
from actors.worker import Worker
from actors.writer import Writer
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal, require
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.growing import work_left
from pain_cluster.running.leases import Unit
from pain_cluster.running.messages import Status
from pain_cluster.running.study import SchedulerOptions, Study

_POLL_SECONDS = 0.25
_SAVING_SECONDS = 45  # for workers to end their step and hand in what has finished
_CLOSING_SECONDS = 10  # for the writer to end its shard and release its locks


class ActorSetup(NamedTuple):
    worker: type[Worker]
    engine: Any  # the settings that the worker's `run` takes
    gpus: int  # of each worker, if the cluster's device is cuda
    scheduler: type[Scheduler]
    scheduler_arguments: tuple[Any, ...] = ()


@dataclass
class Coordinator:
    spec: Any  # a `ModelSpec`, or whatever else the setup's worker loads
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

    def _setup(self, cluster: Cluster, workers: int | None) -> ActorSetup:
        ranks = cluster.ranks(self.spec.shape, self.spec.dtype, self.engine)
        return ActorSetup(Worker, replace(self.engine, tensor_parallel=ranks), ranks, Scheduler)

    def run(self, cluster: Cluster, workers: int | None, watch: Callable[[Status], None]) -> Status:
        """Returns when every test is saved or recorded as failed. However it ends, what has finished is saved."""
        setup = self._setup(cluster, workers)
        cluster.connect()
        launch, standby = self.standby.hand_over(self.engine.name, workers) if self.standby else (new_launch_id(), {})
        attempts, options = cluster.config.attempts, getattr(self.studies[0], "scheduler_options", SchedulerOptions())
        work = launch, self.chats, self.tests, attempts, options, *setup.scheduler_arguments
        scheduler = _on_this_node(setup.scheduler, f"scheduler-{launch}").remote(*work)
        writer = _on_this_node(Writer, f"writer-{launch}").remote(launch, list(self.folders), scheduler)
        spec, studies, save_seconds = ray.put(self.spec), ray.put(self.studies), cluster.config.save_seconds

        def start(worker: Any) -> Any:
            return worker.run.remote(spec, setup.engine, cluster.device, studies, scheduler, writer, save_seconds)

        pool = WorkerPool(cluster, launch, workers, setup.gpus, scheduler, start, standby, setup.worker)
        status = Status(self.tests)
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


def _on_this_node(actor: type, name: str) -> Any:
    """The launcher's node has the run folder, and without it the run ends anyway."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(actor).options(name=name, num_cpus=0, scheduling_strategy=here)
