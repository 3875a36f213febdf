"""What an experiment provides in order to run on the scheduler, the workers and the writer."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

from pain_cluster.engines.model_spec import EngineUser
from pain_cluster.running.messages import SchedulerOptions, ShareGauge
from pain_cluster.running.tasks import Task

__all__ = ["Cost", "GrowingGroups", "Row", "SchedulerOptions", "ShareGauge", "Study"]

Row = dict[str, Any]


class Cost(NamedTuple):
    tests: int
    tokens: int  # at most, in the KV cache at once
    rounds: int  # of requests, typically
    by_model: Mapping[str, int] | None = None  # the tokens in each model's cache, where requests name their model


class Study(EngineUser, Protocol):
    """The work of one run folder. It is pickled to the workers."""

    schema: pa.Schema  # has the text columns `test`, which is unique, and `group`

    def groups(self) -> Iterator[list[str]]:
        """The ids of its groups, in lists that share an opening. A group runs on one worker and is saved whole."""

    def cost(self, group: str) -> Cost: ...

    def run(self, group: str) -> Task[list[Row]]: ...

    def tally(self, rows: list[Row]) -> Counter[tuple[str, str]]:
        """Counts by (arm, what) for its gauges. The default gauge needs "answers" and "malformed"."""


@runtime_checkable
class GrowingGroups(Protocol):
    """For a study whose groups can gain tests when its run grows."""

    def without(self, saved: Set[str]) -> Study:
        """The same study, whose `run` and `cost` leave out the tests with these ids."""
