"""The actor that hosts one engine and runs what the scheduler leases to it."""

import time
from collections.abc import Sequence
from typing import Any

import ray

from actors.engine_host import EngineHost
from actors.title import describe
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.running.progress import Heartbeat
from pain_cluster.running.study import Study
from pain_cluster.running.unit_runner import UnitRunner

BEAT_SECONDS = 0.5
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
        self.shop = UnitRunner(self.load(spec, config, device), studies)
        self.scheduler, self.writer = scheduler, writer
        self.beating: Any = None
        self.writing: Any = None
        self.busy_when_asked = -1
        self.last_beat = self.last_save = 0.0
        self.tests = 0
        while self._take_orders():
            self.shop.step()
            overdue = time.monotonic() - self.last_save > save_seconds
            if self.shop.finished and (overdue or not self.shop.busy or self.shop.finished_tests >= _SHARD_TESTS):
                self._save()
        self._save()
        ray.get(self.writing)

    def _take_orders(self) -> bool:
        """Keeps in touch with the scheduler, waiting for it only when there is nothing else to do."""
        shop, idle = self.shop, not self.shop.busy
        # Asking again can only bring more when something has changed.
        hungry = not shop.backlog and shop.busy != self.busy_when_asked
        wait = 0 if hungry else self.last_beat + BEAT_SECONDS - time.monotonic()
        if self.beating is None and (idle or wait <= 0):
            time.sleep(max(wait, 0))
            beat = Heartbeat(shop.busy, not shop.backlog, shop.under_way, tuple(shop.failures))
            shop.failures.clear()
            self.beating, self.last_beat = self.scheduler.beat.remote(self.name, beat), time.monotonic()
            self.busy_when_asked = beat.busy if beat.wants_more else -1
            describe(f"{self.name}: {self.tests:,} tests done, {len(shop.running)} groups running")
        if self.beating is not None and (idle or ray.wait([self.beating], timeout=0)[0]):
            lease, self.beating = ray.get(self.beating), None
            if lease is None:
                return False
            if lease:
                shop.backlog.extend(lease)
                self.busy_when_asked = -1
        return True

    def _save(self) -> None:
        if self.writing is not None:
            ray.get(self.writing)  # so that a slow disk can't pile results up in memory
        self.tests += self.shop.finished_tests
        self.writing, self.last_save = self.writer.write.remote(self.shop.harvest()), time.monotonic()
