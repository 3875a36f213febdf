"""The actor that hosts one engine and runs what the scheduler leases to it."""

import time
from collections.abc import Sequence
from typing import Any

import ray

from actors.engine_host import EngineHost
from actors.title import describe
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.running.messages import Heartbeat, Lease, ResultBatch
from pain_cluster.running.study import Study
from pain_cluster.running.unit_runner import UnitRunner

HEARTBEAT_SECONDS = 0.5
_SHARD_TESTS = 1000


class Worker(EngineHost):
    def run(
        self,
        spec: ModelSpec,
        config: EngineConfig,
        device: str,
        studies: Sequence[Study],
        scheduler: Any,
        writer: Any,
        save_seconds: float,
    ) -> None:
        self.work(UnitRunner(self.load(spec, config, device), studies), scheduler, writer, save_seconds)

    def work(self, runner: UnitRunner, scheduler: Any, writer: Any, save_seconds: float) -> None:
        """Takes work, steps and saves. Heartbeats leave from this thread, so a step that hangs silences them."""
        leases, results = SchedulerClient(scheduler, self.name), WriterClient(writer, save_seconds)
        while not (lease := leases.poll(runner)).stop:
            runner.add(lease.units)
            runner.step()
            if results.are_due(runner):
                results.save(runner.take_results())
        results.save(runner.take_results())
        results.wait()


class SchedulerClient:
    """Has at most one heartbeat on its way, and waits for the answer only when the worker has nothing else to do."""

    def __init__(self, scheduler: Any, worker: str) -> None:
        self.scheduler, self.worker = scheduler, worker
        self.sent, self.sent_at = Heartbeat(0, wants_more=False), 0.0
        self.answer: Any = None
        self.refused: Heartbeat | None = None  # the last heartbeat, if it asked for work and got none

    def poll(self, runner: UnitRunner) -> Lease:
        """Gives the scheduler's answer if it has come, and otherwise an empty lease."""
        # After a refusal, asking early can bring work only once some unit has ended.
        may_get_work = not runner.backlog and not (self.refused and self.refused.busy == runner.busy)
        delay = 0 if may_get_work else max(self.sent_at + HEARTBEAT_SECONDS - time.monotonic(), 0)
        if self.answer is None and not (delay and runner.busy):
            time.sleep(delay)
            self.sent, self.sent_at = runner.heartbeat(), time.monotonic()
            self.answer = self.scheduler.heartbeat.remote(self.worker, self.sent)
            describe(f"{self.worker}: {runner.tests_done:,} tests done, {len(runner.running)} groups running")
        if self.answer is None or (runner.busy and not ray.wait([self.answer], timeout=0)[0]):
            return Lease()
        lease, self.answer = ray.get(self.answer), None
        self.refused = self.sent if self.sent.wants_more and not lease.units else None
        return lease


class WriterClient:
    """Has at most one batch on its way, so that a slow disk can't pile results up in memory."""

    def __init__(self, writer: Any, save_seconds: float) -> None:
        self.writer, self.save_seconds = writer, save_seconds
        self.writing: Any = None
        self.saved_at = 0.0

    def are_due(self, runner: UnitRunner) -> bool:
        overdue = time.monotonic() - self.saved_at > self.save_seconds
        return bool(runner.finished) and (overdue or not runner.busy or runner.tests_unsaved >= _SHARD_TESTS)

    def save(self, batch: ResultBatch) -> None:
        self.wait()
        self.writing, self.saved_at = self.writer.write.remote(batch), time.monotonic()

    def wait(self) -> None:
        if self.writing is not None:
            ray.get(self.writing)
