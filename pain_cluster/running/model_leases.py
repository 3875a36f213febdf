"""Leases for units that need certain models, and which models each worker is to hold."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import cycle

from pain_cluster.running.leases import Leases, Unit

Models = frozenset[str]


def next_models(held: Models, others: Collection[Models], waiting: Sequence[Models]) -> Models:
    """Of the sets that work is `waiting` for, one that the fewest other workers hold, and then with the fewest loads.

    A model's work by itself needs no turn of its own while that model is still wanted beside another.
    """
    widest = [models for models in waiting if not any(models < other for other in waiting)]
    return min(widest, key=lambda models: (sum(models <= other for other in others), len(models - held)))


def routes(waiting: Sequence[Models], workers: int) -> list[list[Models]]:
    """What `next_models` gives each worker in turn, until every set has had one."""
    held, taken = [Models()] * workers, [list[Models]() for _ in range(workers)]
    untaken = list(waiting)
    for worker in cycle(range(workers)):
        if taken[worker] and not untaken:
            break
        held[worker] = next_models(held[worker], held[:worker] + held[worker + 1 :], untaken or waiting)
        taken[worker].append(held[worker])
        untaken = [models for models in untaken if models != held[worker]]
    return taken


class ModelLeases(Leases):
    """The units in each of `chats` must need the same models. `needs` gives those of a group."""

    def __init__(
        self,
        chats: Iterable[list[Unit]],
        attempts: int,
        grains: Sequence[int],
        needs: Mapping[str, Models],
        at_once: int,
    ) -> None:
        super().__init__(chats, attempts, grains)
        self.needs, self.at_once = needs, at_once
        self.models: dict[str, Models] = {}  # that each worker holds or is loading

    def assign(self, worker: str) -> Models:
        """The models that the worker is to hold from now on."""
        held = self.models.get(worker, Models())
        unfinished = list(dict.fromkeys(self.needs[unit.group] for unit in sorted(self.unfinished)))
        if len(every := Models().union(*unfinished)) <= self.at_once:
            held = held if every <= held else every
        elif not held or self.must_change(worker):
            others = [models for other, models in self.models.items() if other != worker]
            held = next_models(held, others, self._waiting() or unfinished)
        self.models[worker] = held
        return held

    def must_change(self, worker: str) -> bool:
        """Whether work is waiting, and none of it is for the worker's models."""
        waiting = self._waiting()
        return bool(waiting) and not any(models <= self.models[worker] for models in waiting)

    def _waiting(self) -> list[Models]:
        units = [chat[0] for chat in self.queue] + [unit for unit in self.suspects if unit in self.unfinished]
        return list(dict.fromkeys(self.needs[unit.group] for unit in units))

    def _can_run(self, worker: str, unit: Unit) -> bool:
        return self.needs[unit.group] <= self.models[worker]

    def _requeue(self, units: list[Unit]) -> None:
        by_models = defaultdict(list)
        for unit in units:
            by_models[self.needs[unit.group]].append(unit)
        self.queue.extendleft(by_models.values())

    def leave(self, worker: str, why: str) -> None:
        super().leave(worker, why)
        self.models.pop(worker, None)
