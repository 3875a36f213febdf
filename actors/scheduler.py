"""The actor that hands out leases and counts what is saved."""

import time
from collections import Counter
from collections.abc import Mapping

from actors.metrics import Metrics
from actors.title import describe
from pain_cluster.running.leases import Leases, Unit
from pain_cluster.running.messages import Heartbeat, Lease, SchedulerOptions, Status
from pain_cluster.running.model_leases import ModelLeases, Models


class Scheduler:
    def __init__(
        self, launch: str, chats: list[list[Unit]], tests: int, attempts: int, options: SchedulerOptions
    ) -> None:
        self.leases = Leases(chats, attempts, options.grains)
        self.totals = Status(planned=tests)
        self.heard_at: dict[str, float] = {}
        self.loading: dict[str, int] = {}  # how many models, for a worker that can hold several
        # By worker, in tests. Heartbeats and shards come in any order, so both counts are from the worker's start.
        self.worked: dict[str, float] = {}
        self.saved_of: Counter[str] = Counter()
        self.first_lease: float | None = None
        self.stopping = False
        self.metrics = Metrics(launch, options.gauges)

    def __repr__(self) -> str:
        return f"scheduler of {self.totals.planned:,} tests"

    def join(self, worker: str) -> None:
        self.leases.join(worker)

    def leave(self, worker: str, why: str) -> None:
        self.leases.leave(worker, why)
        self.heard_at.pop(worker, None)

    def heartbeat(self, worker: str, heartbeat: Heartbeat) -> Lease:
        if self._is_over_for(worker):
            return Lease(stop=True)
        if worker not in self.heard_at:
            self.totals.loads += self.loading.pop(worker, 1)
        self.heard_at[worker], self.worked[worker] = time.monotonic(), heartbeat.handed_in + heartbeat.under_way
        for failure in heartbeat.failures:
            self.leases.fail(worker, [failure.unit], failure.error)
        units = self.leases.lease(worker, heartbeat.busy) if heartbeat.wants_more else []
        if units and self.first_lease is None:
            self.first_lease = time.monotonic()
        return Lease(units)

    def _is_over_for(self, worker: str) -> bool:
        return self.stopping or not self.leases.unfinished or worker not in self.leases.held

    def seconds(self) -> float:
        return 0.0 if self.first_lease is None else time.monotonic() - self.first_lease

    def saved(
        self, units: list[Unit], tests: int, positions: int, asked: int, tally: Counter[tuple[int, str, str]]
    ) -> None:
        self.saved_of.update({worker: tests for worker, held in self.leases.held.items() if held.intersection(units)})
        self.leases.done(units)
        self.totals.done += tests
        self.totals.positions += positions
        self.totals.positions_asked += asked
        self.totals.tally.update(tally)

    def stop(self, error: str | None = None) -> None:
        self.stopping = True
        self.totals.error = self.totals.error or error

    def status(self) -> Status:
        status, now = self.totals, time.monotonic()
        status.seconds = self.seconds()
        unsaved = sum(max(self.worked[worker] - self.saved_of[worker], 0) for worker in self.heard_at)
        status.under_way, status.workers = min(unsaved, status.planned - status.done), len(self.leases.held)
        status.silence = {worker: now - when for worker, when in self.heard_at.items()}
        status.retries, status.failed = self.leases.retries, self.leases.failed
        status.finished = not self.leases.unfinished
        self.metrics.publish(status)
        describe(f"scheduler: {status.done:,}/{status.planned:,} tests, {status.tests_per_second:.3g}/s")
        return status


class MultiModelScheduler(Scheduler):
    """It stops a worker whose models have no work left, and the worker then asks which ones to hold next."""

    leases: ModelLeases

    def __init__(
        self,
        launch: str,
        chats: list[list[Unit]],
        tests: int,
        attempts: int,
        options: SchedulerOptions,
        needs: Mapping[str, Models],
        at_once: int,
    ) -> None:
        super().__init__(launch, [], tests, attempts, options)
        self.leases = ModelLeases(chats, attempts, options.grains, needs, at_once)

    def next_models(self, worker: str) -> Models:
        """None at all ends the worker. It is leased nothing while it loads, so no test waits for that."""
        if self._is_over_for(worker):
            return Models()
        before, models = self.leases.models.get(worker, Models()), self.leases.assign(worker)
        if models - before:
            self.loading[worker] = len(models - before)
            self.heard_at.pop(worker, None)
        return models

    def heartbeat(self, worker: str, heartbeat: Heartbeat) -> Lease:
        lease = super().heartbeat(worker, heartbeat)
        idle = not (lease.stop or lease.units or heartbeat.busy)
        return Lease(stop=True) if idle and self.leases.must_change(worker) else lease
