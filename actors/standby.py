"""Workers that start before the launcher's checks end, and import their engine in the meantime."""

import time
import uuid
from typing import Any

import ray

from actors.worker import Worker


def new_launch_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


class Standby:
    """Only for the embedded Ray on a CPU. They reserve nothing, so a step that comes first still finds its place.

    A worker on a GPU must hold its GPUs from the start, and how many it needs is known only after the checks.
    """

    def __init__(self, engine: str, workers: int | None) -> None:
        self.launch, self.made_for = new_launch_id(), (engine, workers)
        self.actors: dict[str, Any] = {}
        count, cores = workers or 1, int(ray.cluster_resources()["CPU"])
        for name in (f"worker-{number + 1}" for number in range(count)):
            worker = ray.remote(Worker).options(num_cpus=0, name=f"{name}-{self.launch}")
            self.actors[name] = worker.remote(name, max(cores // count, 1))
            self.actors[name].import_engine.remote(engine, "cpu")

    def hand_over(self, engine: str, workers: int | None) -> tuple[str, dict[str, Any]]:
        """The id of a launch, and its workers by name. Only the first launch gets any, and only if they suit it."""
        actors, self.actors = self.actors, {}
        if actors and (engine, workers) == self.made_for:
            return self.launch, actors
        for actor in actors.values():
            ray.kill(actor)
        return new_launch_id(), {}
