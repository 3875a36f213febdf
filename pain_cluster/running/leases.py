"""Who runs what. A unit is done only when its shard is durable; until then it can be leased again."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_SHARE_DIVISOR, _LEAST_SHARE = 3, 2


class Unit(NamedTuple):
    """One group, for each of the studies of a sweep that lack it. It is never split."""

    group: str
    studies: tuple[int, ...]


class Leases:
    def __init__(self, chats: Iterable[list[Unit]], attempts: int, grains: Sequence[int] = (1,)) -> None:
        self.attempts, self.grains = attempts, grains
        self.queue = deque(chat for chat in chats if chat)
        self.unfinished = {unit for chat in self.queue for unit in chat}
        self.suspects: list[Unit] = []  # on their last attempt
        self.held: dict[str, set[Unit]] = {}
        self.busy: dict[str, int] = {}  # of those held, the ones that aren't just waiting to be saved
        self.setbacks: Counter[Unit] = Counter()
        self.failed: dict[Unit, str] = {}
        self.retries = 0

    def join(self, worker: str) -> None:
        """Workers join before they load, so that the first to be ready leaves some for the others."""
        self.held.setdefault(worker, set())

    def lease(self, worker: str, busy: int) -> list[Unit]:
        """More work, all from one chat, for a worker that has `busy` units under way."""
        held = self.held.get(worker)
        if held is None or any(self._on_last_attempt(unit) for unit in held):
            return []
        self.busy[worker] = busy
        lease = self._from_queue(worker, busy)
        # A last attempt runs alone, so that a unit that kills workers takes no other with it.
        if not lease and not held:
            lease = [unit for unit in self.suspects if unit in self.unfinished and self._can_run(worker, unit)][:1]
            self.suspects = [unit for unit in self.suspects if unit not in lease]
        held.update(lease)
        self.busy[worker] += len(lease)
        return lease

    def _from_queue(self, worker: str, busy: int) -> list[Unit]:
        # A fraction of an even share: then a slow worker can't be left holding much when the others run dry.
        workers, left = len(self.held), sum(map(len, self.queue)) + sum(self.busy.values())
        share = left if workers == 1 else max(math.ceil(left / workers / _SHARE_DIVISOR), _LEAST_SHARE)
        grain = max((grain for grain in self.grains if share >= 2 * grain), default=min(self.grains))
        room = share - busy
        while (place := self._next_chat(worker)) is not None:
            chat = self.queue[place]
            size = len(chat) if room >= len(chat) else room - room % grain
            if size <= 0 or size < min(len(chat), share / 2 - grain):
                return []
            del self.queue[place]
            if chat[size:]:
                self.queue.insert(place, chat[size:])
            if lease := [unit for unit in chat[:size] if unit in self.unfinished]:
                return lease
        return []

    def _next_chat(self, worker: str) -> int | None:
        return next((place for place, chat in enumerate(self.queue) if self._can_run(worker, chat[0])), None)

    def _can_run(self, worker: str, unit: Unit) -> bool:
        return True

    def _on_last_attempt(self, unit: Unit) -> bool:
        return self.setbacks[unit] > 0 and self.setbacks[unit] >= self.attempts - 1

    def done(self, units: Iterable[Unit]) -> None:
        saved = set(units)
        self.unfinished -= saved
        for held in self.held.values():
            held -= saved
        for unit in saved & self.failed.keys():
            del self.failed[unit]

    def fail(self, worker: str, units: Iterable[Unit], error: str) -> None:
        held = self.held.get(worker, set())
        again: list[Unit] = []
        for unit in sorted(held.intersection(units)):
            held.remove(unit)
            self.setbacks[unit] += 1
            if self.setbacks[unit] >= self.attempts:
                self.unfinished.discard(unit)
                self.failed[unit] = error
                continue
            self.retries += 1
            (self.suspects if self._on_last_attempt(unit) else again).append(unit)
        if again:
            self._requeue(again)

    def _requeue(self, units: list[Unit]) -> None:
        self.queue.appendleft(units)

    def leave(self, worker: str, why: str) -> None:
        self.fail(worker, set(self.held.get(worker, ())), why)
        self.held.pop(worker, None)
        self.busy.pop(worker, None)
