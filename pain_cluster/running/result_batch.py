"""Finished tests on their way from a worker to the writer."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from pain_cluster.running.leases import Unit


class StudyResults(NamedTuple):
    """One study's share of a batch, which becomes one shard."""

    study: int
    table: pa.Table
    positions: int
    tally: Counter[tuple[str, str]]


class ResultBatch(NamedTuple):
    units: list[Unit]
    parts: list[StudyResults]
    positions_asked: int
