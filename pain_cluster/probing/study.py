"""Reading texts on one model, in the form that workers run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pain_cluster.engines.request import Reading, Request
from pain_cluster.probing.tokens import NO_MESSAGE, TokenizedText
from pain_cluster.running.study import Cost, Row, SchedulerOptions
from pain_cluster.running.tasks import Task

VERSION = 1  # of these columns and what they mean
SCHEMA = pa.schema(
    dict.fromkeys(["test", "group"], pa.string())  # Each text is a group by itself.
    | {"number": pa.int32(), "text": pa.string(), "roles": pa.list_(pa.string())}
    | {"token": pa.list_(pa.int32()), "piece": pa.list_(pa.string()), "message": pa.list_(pa.int32())}
    | {"pooled": pa.list_(pa.bool_()), "projections": pa.list_(pa.float32())}  # [tokens, layers, directions], flat
)
_LEASE = 256  # texts, since a worker takes one lease a step


@dataclass
class ProbingStudy:
    scheduler_options = SchedulerOptions(gauges=())
    interventions = True
    strength = 1.0

    texts: Mapping[str, tuple[TokenizedText, Row]]  # by id, each with the columns that are known beforehand
    reading: Reading
    directions: dict[str, np.ndarray]  # only for the start-up check
    schema: pa.Schema

    def __post_init__(self) -> None:
        self.longest_request = 1 + max(len(text.tokens) for text, _ in self.texts.values())

    def groups(self) -> Iterator[list[str]]:
        ids = list(self.texts)
        return (ids[start : start + _LEASE] for start in range(0, len(ids), _LEASE))

    def cost(self, group: str) -> Cost:
        return Cost(tests=1, tokens=len(self.texts[group][0].tokens) + 1, rounds=1)

    def run(self, group: str) -> Task[list[Row]]:
        text, columns = self.texts[group]
        (reply,) = yield [Request(tuple(text.tokens.tolist()), 1, read=self.reading)]
        assert reply.read is not None  # An engine fails the request unless all that it read is finite.
        messages = [None if number == NO_MESSAGE else number for number in text.messages.tolist()]
        tokens = {"token": text.tokens, "piece": text.pieces, "message": messages, "pooled": text.pooled}
        return [columns | tokens | {"test": group, "group": group, "projections": reply.read.ravel()}]

    def tally(self, rows: list[Row]) -> Counter[tuple[str, str]]:
        return Counter()
