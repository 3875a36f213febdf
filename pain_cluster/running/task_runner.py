"""Drives many tasks on one engine. Equal requests that are in flight together run once."""

import logging
from dataclasses import dataclass, field
from typing import Any

from pain_cluster.engines.engine import Engine, EngineRouter
from pain_cluster.engines.request import Request
from pain_cluster.running.tasks import Task


@dataclass(eq=False)
class RunningTask:
    generator: Task[Any]
    replies: list[Any] = field(default_factory=list)
    missing: int = 0
    rounds: int = 0
    positions_asked: int = 0  # that would be computed with no sharing at all
    result: Any = None
    error: str | None = None


class TaskRunner:
    def __init__(self, engine: Engine | EngineRouter) -> None:
        self.engine = engine
        self.askers: dict[Request, list[tuple[RunningTask, int]]] = {}
        self.ended: list[RunningTask] = []

    def start(self, generator: Task[Any]) -> RunningTask:
        task = RunningTask(generator)
        self._advance(task, None)
        return task

    def step(self) -> list[RunningTask]:
        """Gives the tasks that ended, each with a result or an error."""
        for request, reply in self.engine.step():
            for task, place in self.askers.pop(request):
                task.positions_asked += len(request.tokens) + len(reply.tokens) - 1
                task.replies[place] = reply
                task.missing -= 1
                if reply.positions:
                    reply = reply._replace(positions=0)  # The first to ask bears the cost.
                if not task.missing:
                    task.rounds += 1
                    self._advance(task, task.replies)
        ended, self.ended = self.ended, []
        return ended

    def _advance(self, task: RunningTask, replies: Any) -> None:
        task.error = next((reply.error for reply in replies or () if reply.error), None)
        if task.error:
            return self.ended.append(task)
        try:
            requests = task.generator.send(replies)
        except StopIteration as stop:
            task.result = stop.value
            return self.ended.append(task)
        except Exception as error:  # One test's fault must not stop the others.
            logging.getLogger(__name__).exception("A task failed")
            task.error = f"{type(error).__name__}: {error}"
            return self.ended.append(task)
        task.replies, task.missing = [None] * len(requests), len(requests)
        for place, request in enumerate(requests):
            askers = self.askers.setdefault(request, [])
            if not askers:
                self.engine.submit(request)
            askers.append((task, place))
        return None
