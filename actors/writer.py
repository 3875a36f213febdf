"""The actor that makes results durable, each exactly once, and only then tells the scheduler."""

from collections import Counter
from contextlib import ExitStack
from typing import Any

import pyarrow.compute as pc
import ray

from actors.title import describe
from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.messages import ResultBatch


class Writer:
    def __init__(self, launch: str, folders: list[RunFolder], scheduler: Any) -> None:
        self.launch, self.folders, self.scheduler = launch, folders, scheduler
        with ExitStack() as locks:
            for folder in folders:
                locks.enter_context(folder.lock_for_shards())
            self.locks = locks.pop_all()
        self.written: set[str] = set()
        self.tests = self.shards = 0
        self.stopped = False
        describe("writer")

    def __repr__(self) -> str:
        return f"writer of {', '.join(folder.path.name for folder in self.folders)}"

    def write(self, batch: ResultBatch) -> None:
        if self.stopped:
            return
        seconds = ray.get(self.scheduler.seconds.remote())
        # A worker that was given up for dead can still deliver. Its replacement's batch is then partly a repeat.
        repeats = [unit.group for unit in batch.units if unit.group in self.written]
        tests, tally = 0, Counter[tuple[int, str, str]]()
        try:
            for part in batch.parts:
                table = part.table.filter(~pc.field("group").isin(repeats)) if repeats else part.table
                if table.num_rows:
                    self.folders[part.study].add_shard(table, part.positions, self.launch, seconds)
                    tests += table.num_rows
                    tally.update({(part.study, *key): count for key, count in part.tally.items()})
                    self.shards += 1
        except Refusal as refusal:
            self.stopped = True
            ray.get(self.scheduler.stop.remote(f"{refusal} What was saved is safe; mend that, then launch again."))
            return
        self.written.update(unit.group for unit in batch.units)
        self.tests += tests
        describe(f"writer: {self.tests:,} tests in {self.shards:,} shards")
        positions = sum(part.positions for part in batch.parts)
        ray.get(self.scheduler.saved.remote(batch.units, tests, positions, batch.positions_asked, tally))

    def close(self) -> None:
        """Where the file system has no flock, a lock that is not released outlives its process."""
        self.stopped = True
        self.locks.close()

    def ping(self) -> None:
        """Fails if the writer has died."""
