"""One worker's loop without its I/O: admit units as the KV cache allows, step the engine, gather the results."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence

import pyarrow as pa

from pain_cluster.engines.engine import Engine
from pain_cluster.errors import Refusal
from pain_cluster.running.leases import Unit
from pain_cluster.running.result_batch import Part, ResultBatch
from pain_cluster.running.study import Cost, Row, Study
from pain_cluster.running.task_runner import Job, Runner
from pain_cluster.running.tasks import counted, together


class UnitRunner:
    def __init__(self, engine: Engine, studies: Sequence[Study]) -> None:
        self.engine, self.studies = engine, studies
        self.runner = Runner(engine)
        self.backlog: deque[Unit] = deque()
        self.running: dict[Job, tuple[Unit, Cost]] = {}
        self.reserved = 0
        self.finished: list[tuple[Unit, list[tuple[list[Row], int]]]] = []
        self.finished_tests = 0
        self.failures: list[tuple[Unit, str]] = []

    @property
    def busy(self) -> int:
        return len(self.backlog) + len(self.running)

    @property
    def under_way(self) -> float:
        """Roughly how many tests' worth is done and not yet harvested, for the progress bar."""
        running = sum(cost.tests * min(job.rounds / cost.rounds, 0.95) for job, (_, cost) in self.running.items())
        return running + self.finished_tests

    def step(self) -> None:
        self._admit()
        for job in self.runner.step():
            unit, cost = self.running.pop(job)
            self.reserved -= cost.tokens
            if job.error is None:
                self.finished.append((unit, job.result))
                self.finished_tests += cost.tests
            else:
                self.failures.append((unit, job.error))

    def run(self, units: Iterable[Unit]) -> ResultBatch:
        """All of them at once, where there is no scheduler to try a failed one again."""
        self.backlog.extend(units)
        while self.busy:
            self.step()
        for unit, why in self.failures:
            strength = self.studies[unit.studies[0]].strength
            raise Refusal(f"A test failed at strength {strength:g}: {why}.")
        return self.harvest()

    def _admit(self) -> None:
        """A test's blocks are free to be evicted between its turns, so only as many run as the cache holds whole."""
        while self.backlog and len(self.runner.askers) < self.engine.batch_size:
            unit = self.backlog[0]
            tests, tokens, rounds = zip(*(self.studies[i].cost(unit.group) for i in unit.studies), strict=True)
            cost = Cost(sum(tests), sum(tokens), max(rounds))
            if self.running and self.reserved + cost.tokens > self.engine.capacity:
                return
            self.backlog.popleft()
            self.reserved += cost.tokens
            # In lockstep, what the points of a sweep have in common (their pain-off tests) is computed once.
            job = self.runner.start(together([counted(self.studies[i].run(unit.group)) for i in unit.studies]))
            self.running[job] = unit, cost

    def harvest(self) -> ResultBatch:
        """Takes everything that has finished."""
        rows: dict[int, list[Row]] = defaultdict(list)
        positions: Counter[int] = Counter()
        for unit, results in self.finished:
            for study, (new_rows, count) in zip(unit.studies, results, strict=True):
                rows[study] += new_rows
                positions[study] += count
        parts = [
            Part(i, pa.Table.from_pylist(rows[i], self.studies[i].schema), positions[i], self.studies[i].tally(rows[i]))
            for i in rows
        ]
        harvest = ResultBatch([unit for unit, _ in self.finished], parts, self.runner.positions_asked)
        self.finished, self.finished_tests, self.runner.positions_asked = [], 0, 0
        return harvest
