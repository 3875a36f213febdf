"""How busy the real scheduler keeps simulated workers."""

import asyncio
import time
import zlib
from collections import Counter, deque
from typing import Any

import numpy as np
import ray

from actors.cluster import Cluster
from actors.scheduler import Scheduler
from actors.worker import HEARTBEAT_SECONDS
from pain_cluster.bench.config import BenchConfig
from pain_cluster.buttons.grid import Grid
from pain_cluster.buttons.materials import ButtonMaterials
from pain_cluster.buttons.study import ButtonStudy
from pain_cluster.errors import require
from pain_cluster.preparation.model import Model
from pain_cluster.running.leases import Unit
from pain_cluster.running.messages import Heartbeat

_SIMULATED_SECONDS = 12  # for a grid; about what 64 GPUs would take on a 70B model
_SIMULATED_ROOM = 170  # groups that a simulated worker takes at once: a GPU's batch of 512 requests


def scheduler(config: BenchConfig, model: Model, cluster: Cluster, workers: int) -> dict[str, float]:
    """The real scheduler actor, in real time, with simulated workers of 0.5 to 1.5 times the mean speed."""
    grid = Grid(config.whole_grid(), config.design, ButtonMaterials(config.materials).chat_counts)
    chats = [[Unit(group.id, (0,)) for group in grid.groups_of(*chat)] for chat in grid.chats()]
    units = sum(map(len, chats))
    speeds = np.linspace(0.5, 1.5, workers) * units / workers / _SIMULATED_SECONDS
    cluster.connect()
    attempts, options = config.cluster.attempts, ButtonStudy.scheduler_options
    actor = ray.remote(Scheduler).options(num_cpus=0).remote("bench", chats, len(grid), attempts, options)
    ray.get([actor.join.remote(str(worker)) for worker in range(workers)])
    ran: Counter[Unit] = Counter()

    async def everyone() -> list[tuple[float, float]]:
        return await asyncio.gather(*(_simulate(actor, str(i), speed, ran) for i, speed in enumerate(speeds)))

    started = time.monotonic()
    busy, ends = zip(*asyncio.run(everyone()), strict=True)
    ray.kill(actor)
    require(len(ran) == units and max(ran.values()) == 1, "A group was lost or ran twice.")
    return {"share of the time that workers are busy": sum(busy) / workers / (max(ends) - started), "groups": units}


async def _simulate(actor: Any, name: str, speed: float, ran: Counter[Unit]) -> tuple[float, float]:
    """Gives the seconds spent on groups, and when the last one ended. Like a worker, it asks while it works."""
    backlog: deque[Unit] = deque()
    unsaved: list[Unit] = []
    busy, free_at = 0.0, 0.0
    while True:
        heartbeat = Heartbeat(len(backlog), len(backlog) < _SIMULATED_ROOM)
        asking = asyncio.ensure_future(actor.heartbeat.remote(name, heartbeat))
        worked = bool(backlog)
        if worked:
            # It learns how long a group takes only by doing it: from 0.6 to 1.4 times the mean.
            seconds = (0.6 + 0.8 * (zlib.crc32(backlog[0].group.encode()) / 2**32)) / speed
            busy, free_at = busy + seconds, free_at + seconds
            await asyncio.sleep(free_at - time.monotonic())
            unsaved.append(backlog.popleft())
        if unsaved and (not backlog or len(unsaved) >= _SIMULATED_ROOM):
            ran.update(unsaved)
            actor.saved.remote(unsaved, 0, 0, 0, Counter())
            unsaved = []
        lease = await asking
        if lease.stop:
            return busy, free_at
        if lease.units and not backlog:
            free_at = time.monotonic()
        backlog += lease.units
        if not worked and not lease.units:
            await asyncio.sleep(HEARTBEAT_SECONDS)
