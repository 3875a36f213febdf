"""Times a benchmark's workloads, each in a process of its own so that its peak memory is its own."""

from typing import Any

import ray

from actors.cluster import Cluster, result_of
from actors.engine_host import EngineHost
from pain_cluster.bench.workloads import Measurement, WorkloadFactory


class TimingWorker(EngineHost):
    def enter(self, factory: WorkloadFactory) -> None:
        import torch

        torch.set_num_threads(self.threads)
        self.workload = factory(self.load)

    def step(self) -> float:
        return self.workload.step()

    def finish(self) -> Measurement:
        return self.workload.finish()


def time_workloads(cluster: Cluster, ranks: int, factories: dict[str, WorkloadFactory]) -> dict[str, Measurement]:
    """On a CPU they take turns, and whichever is furthest behind goes next.

    A shared machine's speed drifts by more than the differences that we measure, and this way all meet the same drift.
    On a GPU they run one after another, since each needs all of its memory.
    """
    gpus = ranks if cluster.device == "cuda" else 0
    measured: dict[str, Measurement] = {}
    for together in [[name] for name in factories] if gpus else [list(factories)]:
        cluster.say(f"Timing {', '.join(together)}...")
        with cluster.place(gpus) as place:
            kind = ray.remote(TimingWorker).options(num_cpus=0, num_gpus=gpus, scheduling_strategy=place)
            workers = {name: kind.remote(name, cluster.cores()) for name in together}
            result_of([worker.enter.remote(factories[name]) for name, worker in workers.items()])
            progress: dict[Any, float] = dict.fromkeys(workers.values(), 0.0)
            while len(workers) > 1 and progress[behind := min(progress, key=progress.__getitem__)] < 1:
                progress[behind] = result_of(behind.step.remote())
            measured |= {name: result_of(worker.finish.remote()) for name, worker in workers.items()}
    return measured
