"""What passes between the workers, the scheduler, the writer and the launcher."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pain_cluster.running.leases import Unit

if TYPE_CHECKING:  # The scheduler imports this file, and starts sooner without any library.
    import pyarrow as pa


class ShareGauge(NamedTuple):
    """A metric for each arm: one of the study's tallies as a share of another."""

    name: str
    description: str
    part: str = "malformed"
    whole: str = "answers"


class SchedulerOptions(NamedTuple):
    """A study may have these as its `scheduler_options`."""

    grains: tuple[int, ...] = (1,)  # Runs of this many groups share many tokens, so leases are cut between runs.
    gauges: tuple[ShareGauge, ...] = (ShareGauge("malformed_share", "Share of answers that give no choice"),)


class Failure(NamedTuple):
    unit: Unit
    error: str


class Heartbeat(NamedTuple):
    """A worker's sign of life."""

    busy: int
    wants_more: bool
    under_way: float = 0.0
    failures: tuple[Failure, ...] = ()
    handed_in: int = 0  # tests that it has sent to the writer so far


class Lease(NamedTuple):
    """The scheduler's answer: more units, perhaps none, or the word to save what has finished and end."""

    units: Sequence[Unit] = ()
    stop: bool = False


class StudyResults(NamedTuple):
    """One study's share of a batch, which becomes one shard."""

    study: int
    table: "pa.Table"
    positions: int
    tally: Counter[tuple[str, str]]


class ResultBatch(NamedTuple):
    units: list[Unit]
    parts: list[StudyResults]
    positions_asked: int


@dataclass
class Status:
    """It counts one launch, and so leaves out the tests that were saved before it."""

    planned: int
    done: int = 0
    under_way: float = 0.0
    seconds: float = 0.0  # since the first lease
    positions: int = 0
    positions_asked: int = 0
    retries: int = 0
    tally: Counter[tuple[int, str, str]] = field(default_factory=Counter)  # by (study, arm, what)
    failed: dict[Unit, str] = field(default_factory=dict)
    silence: dict[str, float] = field(default_factory=dict)  # seconds since each loaded worker's last heartbeat
    workers: int = 0  # with those that are still loading
    loads: int = 0
    finished: bool = False
    error: str | None = None

    @property
    def tests_per_second(self) -> float:
        return (self.done + self.under_way) / self.seconds if self.seconds else 0.0
