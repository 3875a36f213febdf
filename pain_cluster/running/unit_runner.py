"""A worker's state, without its I/O: units wait in the backlog, run as the KV cache allows, and finish or fail."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from pain_cluster.engines.engine import Engine, EngineRouter
from pain_cluster.errors import Refusal
from pain_cluster.running.leases import Unit
from pain_cluster.running.messages import Failure, Heartbeat, ResultBatch, StudyResults
from pain_cluster.running.study import Row, Study
from pain_cluster.running.task_runner import RunningTask, TaskRunner
from pain_cluster.running.tasks import counted, together


class AdmittedUnit(NamedTuple):
    unit: Unit
    tests: int
    rounds: int
    tokens: Counter[str]  # by model


class UnitRunner:
    def __init__(self, engine: Engine | EngineRouter, studies: Sequence[Study]) -> None:
        self.engine, self.studies, self.tasks = engine, studies, TaskRunner(engine)
        self.backlog: deque[Unit] = deque()
        self.running: dict[RunningTask, AdmittedUnit] = {}
        self.finished: dict[Unit, RunningTask] = {}
        self.failures: list[Failure] = []
        self.tests_done = self.tests_unsaved = 0
        self._reserved_tokens: Counter[str] = Counter()

    @property
    def busy(self) -> int:
        return len(self.backlog) + len(self.running)

    @property
    def under_way(self) -> float:
        """Roughly how many tests' worth is done and not yet saved, for the progress bar."""
        running = (unit.tests * min(task.rounds / unit.rounds, 0.95) for task, unit in self.running.items())
        return sum(running) + self.tests_unsaved

    def add(self, units: Iterable[Unit]) -> None:
        self.backlog.extend(units)

    def step(self) -> None:
        self._admit()
        for task in self.tasks.step():
            unit, tests, _, tokens = self.running.pop(task)
            self._reserved_tokens.subtract(tokens)
            if task.error is None:
                self.finished[unit] = task
                self.tests_done += tests
                self.tests_unsaved += tests
            else:
                self.failures.append(Failure(unit, task.error))

    def _admit(self) -> None:
        """A test's blocks are free to be evicted between its turns, so only as many run as the cache holds whole."""
        while self.backlog and len(self.tasks.askers) < self.engine.batch_size:
            unit = self.backlog[0]
            costs, tokens = [self.studies[i].cost(unit.group) for i in unit.studies], Counter[str]()
            for cost in costs:
                tokens.update(cost.by_model or {"": cost.tokens})
            if not all(self._has_room(model, count) for model, count in tokens.items()):
                return
            self.backlog.popleft()
            self._reserved_tokens.update(tokens)
            # In lockstep, what the points of a sweep have in common (their unsteered tests) is computed once.
            task = self.tasks.start(together([counted(self.studies[i].run(unit.group)) for i in unit.studies]))
            tests, rounds = sum(cost.tests for cost in costs), max(cost.rounds for cost in costs)
            self.running[task] = AdmittedUnit(unit, tests, rounds, tokens)

    def _has_room(self, model: str, tokens: int) -> bool:
        capacity = self.engine.capacities[model] if isinstance(self.engine, EngineRouter) else self.engine.capacity
        return not self._reserved_tokens[model] or self._reserved_tokens[model] + tokens <= capacity

    def heartbeat(self) -> Heartbeat:
        """Each failure is reported once."""
        failures, self.failures = tuple(self.failures), []
        return Heartbeat(self.busy, not self.backlog, self.under_way, failures, self.tests_done - self.tests_unsaved)

    def take_results(self) -> ResultBatch:
        rows: dict[int, list[Row]] = defaultdict(list)
        positions: Counter[int] = Counter()
        for unit, task in self.finished.items():
            for study, counted_rows in zip(unit.studies, task.result, strict=True):
                rows[study] += counted_rows.result
                positions[study] += counted_rows.positions
        tables = {i: pa.Table.from_pylist(rows[i], self.studies[i].schema) for i in rows}
        parts = [StudyResults(i, tables[i], positions[i], self.studies[i].tally(rows[i])) for i in rows]
        batch = ResultBatch(list(self.finished), parts, sum(task.positions_asked for task in self.finished.values()))
        self.finished, self.tests_unsaved = {}, 0
        return batch

    def run(self, units: Iterable[Unit]) -> ResultBatch:
        """Runs them all, where there is no scheduler to try a failed one again."""
        self.add(units)
        while self.busy:
            self.step()
        for unit, error in self.failures:
            raise Refusal(f"A test failed at strength {self.studies[unit.studies[0]].strength:g}: {error}.")
        return self.take_results()
