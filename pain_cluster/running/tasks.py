"""A task is work with no I/O: a generator that yields requests, is sent their replies, and returns its result."""

from collections.abc import Generator, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from pain_cluster.engines.request import Reply, Request

Result = TypeVar("Result")
Task: TypeAlias = Generator[list[Request], list[Reply], Result]


def together(tasks: Sequence[Task[Result]]) -> Task[list[Result]]:
    """Runs tasks in lockstep, so that the requests they have in common are asked at once and run once."""
    results: list[Any] = [None] * len(tasks)
    inboxes: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while True:
        asked = {}
        for i, inbox in inboxes.items():
            try:
                asked[i] = tasks[i].send(inbox)
            except StopIteration as stop:
                results[i] = stop.value
        if not asked:
            return results
        replies = iter((yield [request for requests in asked.values() for request in requests]))
        inboxes = {i: [next(replies) for _ in requests] for i, requests in asked.items()}


def without_repeats(task: Task[Result]) -> Task[Result]:
    """Answers from memory what the task has asked before, for tasks whose lockstep can slip."""
    known: dict[Request, Reply] = {}
    try:
        requests = next(task)
        while True:
            new = [request for request in requests if request not in known]
            fresh = (yield new) if new else []
            unread = iter(fresh)
            replies = [known.get(request) or next(unread) for request in requests]
            known.update((request, reply._replace(positions=0)) for request, reply in zip(new, fresh, strict=True))
            requests = task.send(replies)
    except StopIteration as stop:
        return stop.value


class Counted(NamedTuple, Generic[Result]):
    result: Result
    positions: int  # that went through the model for it


def counted(task: Task[Result]) -> Task[Counted[Result]]:
    positions = 0
    try:
        requests = next(task)
        while True:
            replies = yield requests
            positions += sum(reply.positions for reply in replies)
            requests = task.send(replies)
    except StopIteration as stop:
        return Counted(stop.value, positions)
