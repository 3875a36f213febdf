"""Times a benchmark's contenders, each in a process of its own so that its peak memory is its own."""

from typing import Any

import ray

from actors.cluster import Cluster, result_of
from actors.engine_host import EngineHost
from pain_cluster.bench.workloads import Entrant, Record


class Lane(EngineHost):
    def enter(self, entrant: Entrant) -> None:
        import torch

        torch.set_num_threads(self.threads)
        self.contender = entrant(self.load)

    def step(self) -> float:
        return self.contender.step()

    def finish(self) -> Record:
        return self.contender.finish()


def race(cluster: Cluster, ranks: int, entrants: dict[str, Entrant]) -> dict[str, Record]:
    """On a CPU they take turns, and whichever is furthest behind goes next.

    A shared machine's speed drifts by more than the differences that we measure, and this way all meet the same drift.
    On a GPU they run one after another, since each needs all of its memory.
    """
    gpus = ranks if cluster.device == "cuda" else 0
    records: dict[str, Record] = {}
    for heat in [[name] for name in entrants] if gpus else [list(entrants)]:
        cluster.say(f"Timing {', '.join(heat)}...")
        with cluster.place(gpus) as place:
            kind = ray.remote(Lane).options(num_cpus=0, num_gpus=gpus, scheduling_strategy=place)
            lanes = {name: kind.remote(name, cluster.cores()) for name in heat}
            result_of([lane.enter.remote(entrants[name]) for name, lane in lanes.items()])
            progress: dict[Any, float] = dict.fromkeys(lanes.values(), 0.0)
            while len(lanes) > 1 and progress[behind := min(progress, key=progress.__getitem__)] < 1:
                progress[behind] = result_of(behind.step.remote())
            records |= {name: result_of(lane.finish.remote()) for name, lane in lanes.items()}
    return records
