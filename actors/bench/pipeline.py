"""The speed and memory of everything around the engine, with an engine that answers at once."""

import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from actors.cluster import Cluster
from actors.coordinator import Coordinator
from actors.title import titled
from pain_cluster.bench.config import BenchConfig
from pain_cluster.bench.instant import InstantSpec
from pain_cluster.buttons.grid import KINDS
from pain_cluster.buttons.materials import ButtonMaterials
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.errors import require
from pain_cluster.preparation.model import Model
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.messages import Status

_ACTORS = ("scheduler", "writer", "worker")


def pipeline(config: BenchConfig, model: Model, cluster: Cluster, scale: int) -> dict[str, float]:
    """One worker, the scheduler and the writer, on `scale` times the chats. No two chats are alike."""
    require(config.cluster.name == "local", "parts=[pipeline] reads the actors' memory, so it needs cluster=local.")
    with tempfile.TemporaryDirectory() as scratch:
        chats = {
            KINDS[kind]: [[f"{message} ({copy})" for message in chat] for copy in range(scale) for chat in listed]
            for kind, listed in ButtonMaterials(config.materials).chats.items()
        }
        (file := Path(scratch) / "chats.json").write_text(json.dumps(chats))
        plan = ButtonsPlan(
            replace(config, grid=config.whole_grid(), materials=replace(config.materials, chats=str(file)))
        )
        plan.check(model)
        folder = RunFolder(Path(scratch) / "run")
        spec = InstantSpec(**vars(model.bare_spec()), design=config.design)
        coordinator, memory = Coordinator(spec, config.engine, [plan.study(model)], [folder]), _ActorMemory()
        status = coordinator.run(cluster, 1, memory.read)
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
        if status.done and len(self.actors) < len(_ACTORS):
            children = psutil.Process().children(recursive=True)
            self.actors = {actor: process for actor in _ACTORS for process, _ in titled(children, actor)}
        for actor, process in self.actors.items():
            self.peaks[actor] = max(self.peaks.get(actor, 0), process.memory_info().rss)
