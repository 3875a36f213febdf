"""Drives many tasks on one engine. Equal requests that are in flight together run once."""

import logging
from dataclasses import dataclass, field
from typing import Any

from pain_cluster.engines.engine import Engine
from pain_cluster.engines.request import Request
from pain_cluster.running.tasks import Task


@dataclass(eq=False)
class Job:
    task: Task[Any]
    replies: list[Any] = field(default_factory=list)
    missing: int = 0
    rounds: int = 0
    result: Any = None
    error: str | None = None


class Runner:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.askers: dict[Request, list[tuple[Job, int]]] = {}
        self.ended: list[Job] = []
        self.positions_asked = 0  # that would be computed with no sharing at all

    def start(self, task: Task[Any]) -> Job:
        job = Job(task)
        self._advance(job, None)
        return job

    def step(self) -> list[Job]:
        """Gives the jobs that ended, each with a result or an error."""
        for request, reply in self.engine.step():
            for job, place in self.askers.pop(request):
                self.positions_asked += len(request.tokens) + len(reply.tokens) - 1
                job.replies[place] = reply
                job.missing -= 1
                if reply.positions:
                    reply = reply._replace(positions=0)  # the first to ask bears the cost
                if not job.missing:
                    job.rounds += 1
                    self._advance(job, job.replies)
        ended, self.ended = self.ended, []
        return ended

    def _advance(self, job: Job, replies: Any) -> None:
        job.error = next((reply.error for reply in replies or () if reply.error), None)
        if job.error:
            return self.ended.append(job)
        try:
            requests = job.task.send(replies)
        except StopIteration as stop:
            job.result = stop.value
            return self.ended.append(job)
        except Exception as error:  # one test's fault must not stop the others; the scheduler records it
            logging.getLogger(__name__).exception("A task failed")
            job.error = f"{type(error).__name__}: {error}"
            return self.ended.append(job)
        job.replies, job.missing = [None] * len(requests), len(requests)
        for place, request in enumerate(requests):
            askers = self.askers.setdefault(request, [])
            if not askers:
                self.engine.submit(request)
            askers.append((job, place))
        return None
