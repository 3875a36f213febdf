"""What a fine-tune is given, and what it gives back. `trainer.py` does the work."""

from dataclasses import dataclass
from typing import NamedTuple

from pain_cluster.engines.expected import Expected
from pain_cluster.models.config import FinetuneConfig
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource
from pain_cluster.preparation.checkpoint import Checkpoint
from pain_cluster.preparation.expectation import ExpectedCache


class Example(NamedTuple):
    tokens: list[int]
    prompt: int  # how many of them carry no loss


@dataclass
class TrainingJob:
    source: ModelSource
    shape: Shape
    dtype: str
    examples: list[Example]
    config: FinetuneConfig
    checks: ExpectedCache
    layer: int | None  # the steering layer, if it is known yet

    @property
    def steps(self) -> int:
        return self.config.steps(len(self.examples))

    @property
    def most_workers(self) -> int:
        """Any more would never get a pair."""
        return min(self.config.pairs_a_step, len(self.examples))


class Trained(NamedTuple):
    checkpoint: Checkpoint  # only the adapter and its losses, since the optimizer's state is twice their size
    expected: Expected | None  # the start-up check's numbers, if the job has a layer
