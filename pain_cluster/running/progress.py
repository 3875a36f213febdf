"""What passes between the workers, the scheduler and the launcher."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from pain_cluster.running.leases import Unit


class Heartbeat(NamedTuple):
    """A worker's sign of life."""

    busy: int
    wants_more: bool
    under_way: float = 0.0
    failures: tuple[tuple[Unit, str], ...] = ()


@dataclass
class Status:
    """Of one launch, so without the tests that were saved before it."""

    planned: int
    done: int = 0
    under_way: float = 0.0
    seconds: float = 0.0  # since the first lease
    positions: int = 0
    positions_asked: int = 0
    retries: int = 0
    tally: Counter[tuple[int, str, str]] = field(default_factory=Counter)  # by (study, arm, what)
    failed: dict[Unit, str] = field(default_factory=dict)
    silence: dict[str, float] = field(default_factory=dict)  # seconds since each loaded worker's last beat
    loads: int = 0  # of the model
    finished: bool = False
    error: str | None = None

    @property
    def tests_per_second(self) -> float:
        return (self.done + self.under_way) / self.seconds if self.seconds else 0.0
