"""The actor that hands out leases and keeps the score."""

import time
from collections import Counter

from actors.metrics import Metrics
from actors.title import describe
from pain_cluster.running.leases import Leases, Unit
from pain_cluster.running.progress import Heartbeat, Status


class Scheduler:
    def __init__(self, launch: str, chats: list[list[Unit]], tests: int, attempts: int) -> None:
        self.leases = Leases(chats, attempts)
        self.totals = Status(planned=tests)
        self.beats: dict[str, tuple[float, float]] = {}  # worker -> (when, tests' worth under way)
        self.first_lease: float | None = None
        self.stopping = False
        self.metrics = Metrics(launch)

    def __repr__(self) -> str:
        return f"scheduler of {self.totals.planned:,} tests"

    def join(self, worker: str) -> None:
        self.leases.join(worker)

    def leave(self, worker: str, why: str) -> None:
        self.leases.leave(worker, why)
        self.beats.pop(worker, None)

    def beat(self, worker: str, beat: Heartbeat) -> list[Unit] | None:
        """Gives new work, perhaps none, or None when the worker should save what it has and end."""
        if self.stopping or not self.leases.unfinished or worker not in self.leases.held:
            return None
        self.totals.loads += worker not in self.beats
        self.beats[worker] = time.monotonic(), beat.under_way
        for unit, error in beat.failures:
            self.leases.fail(worker, [unit], error)
        lease = self.leases.lease(worker, beat.busy) if beat.wants_more else []
        if lease and self.first_lease is None:
            self.first_lease = time.monotonic()
        return lease

    def seconds(self) -> float:
        return 0.0 if self.first_lease is None else time.monotonic() - self.first_lease

    def saved(
        self, units: list[Unit], tests: int, positions: int, asked: int, tally: Counter[tuple[int, str, str]]
    ) -> None:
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
        status.under_way = min(sum(share for _, share in self.beats.values()), status.planned - status.done)
        status.silence = {worker: now - when for worker, (when, _) in self.beats.items()}
        status.retries, status.failed = self.leases.retries, self.leases.failed
        status.finished = not self.leases.unfinished
        self.metrics.publish(status)
        describe(f"scheduler: {status.done:,}/{status.planned:,} tests, {status.tests_per_second:.3g}/s")
        return status
