"""Measurements of the Ray side: the pipeline around an instant engine, and the scheduler with simulated workers."""

import asyncio
import json
import tempfile
import time
import zlib
from collections import Counter, deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import ray

from actors.cluster import Cluster
from actors.scheduler import Scheduler
from actors.stage import Stage
from actors.worker import BEAT_SECONDS
from pain_cluster.bench.config import BenchConfig
from pain_cluster.bench.instant import InstantPackage
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.grid import KINDS, Grid
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.errors import require
from pain_cluster.preparation.model import Model
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.leases import Unit
from pain_cluster.running.progress import Beat, Status

_SIMULATED_SECONDS = 12  # for a grid; about what 64 GPUs would take on a 70B model
_SIMULATED_ROOM = 170  # groups that a simulated worker takes at once: a GPU's batch of 512 requests


def _whole_grid(config: ButtonsConfig) -> ButtonsConfig:
    return replace(config, grid=replace(config.grid, chats_per_kind=None, kinds=list(KINDS), greedy=True))


def pipeline(config: BenchConfig, model: Model, cluster: Cluster, scale: int) -> dict[str, float]:
    """One worker, the scheduler and the writer, on `scale` times the chats. No two chats are alike."""
    require(config.cluster.name == "local", "parts=[pipeline] reads the actors' memory, so it needs cluster=local.")
    with tempfile.TemporaryDirectory() as scratch:
        chats = {
            KINDS[kind]: [[f"{message} ({copy})" for message in chat] for copy in range(scale) for chat in listed]
            for kind, listed in model.materials.chats.items()
        }
        (file := Path(scratch) / "chats.json").write_text(json.dumps(chats))
        plan = ButtonsPlan(replace(_whole_grid(config), materials=replace(config.materials, chats=str(file))))
        plan.check(model)
        folder = RunFolder(Path(scratch) / "run")
        package = InstantPackage(**vars(model.package()), design=config.design)
        stage, memory = Stage(package, config.engine, [plan.study(model)], [folder]), _ActorMemory()
        status = stage.run(cluster, 1, memory.read)
        started = time.perf_counter()
        folder.merge()
        seconds = status.seconds + time.perf_counter() - started
        require(folder.saved().tests == plan.tests, "The pipeline lost tests.")
    peaks = {f"{actor}'s peak MiB": peak / 2**20 for actor, peak in memory.peaks.items()}
    return {"tests": plan.tests, "tests a second, merge included": plan.tests / seconds, **peaks}


class _ActorMemory:
    def __init__(self) -> None:
        self.actors: dict[str, psutil.Process] = {}
        self.peaks: dict[str, int] = {}

    def read(self, status: Status) -> None:
        if status.done and len(self.actors) < 3:
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    title = " ".join(process.cmdline()).lower()
                    self.actors |= {
                        a: process for a in ("scheduler", "writer", "worker") if title.startswith(f"ray::{a}")
                    }
        for actor, process in self.actors.items():
            self.peaks[actor] = max(self.peaks.get(actor, 0), process.memory_info().rss)


def scheduler(config: BenchConfig, model: Model, cluster: Cluster, workers: int) -> dict[str, float]:
    """The real scheduler actor, in real time, with simulated workers of 0.5 to 1.5 times the mean speed."""
    whole = _whole_grid(config)
    grid = Grid(whole.grid, config.design, {kind: len(chats) for kind, chats in model.materials.chats.items()})
    chats = [[Unit(group.id, (0,)) for group in grid.groups_of(*chat)] for chat in grid.chats()]
    units = sum(map(len, chats))
    speeds = np.linspace(0.5, 1.5, workers) * units / workers / _SIMULATED_SECONDS
    cluster.connect()
    actor = ray.remote(Scheduler).options(num_cpus=0).remote("bench", chats, len(grid), config.cluster.attempts)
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
        asking = asyncio.ensure_future(actor.beat.remote(name, Beat(len(backlog), len(backlog) < _SIMULATED_ROOM)))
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
        if lease is None:
            return busy, free_at
        if lease and not backlog:
            free_at = time.monotonic()
        backlog += lease
        if not worked and not lease:
            await asyncio.sleep(BEAT_SECONDS)
