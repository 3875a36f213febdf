"""What preparing a model asks of a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from pain_cluster.dry_run import CLUSTER, Postponed
from pain_cluster.models.shape import Shape
from pain_cluster.preparation.training import Trained, TrainingJob

Result = TypeVar("Result")


class Compute(Protocol):
    """Somewhere to run a model."""

    @property
    def device(self) -> str: ...

    def call(self, doing: str, shape: Shape, dtype: str, function: Callable[..., Result], *args: Any) -> Result:
        """Runs `function` where a model of that shape fits. `doing` tells the user what takes the time."""

    def train(self, job: TrainingJob, saved: Path) -> Trained:
        """Goes on from the checkpoint in the file `saved`, if there is one, and keeps each new checkpoint there."""


@dataclass
class NoCluster:
    """A dry run's `Compute`, which runs nothing."""

    known_device: str | None

    @property
    def device(self) -> str:
        if self.known_device is None:
            raise Postponed(CLUSTER)
        return self.known_device

    def call(self, doing: str, shape: Shape, dtype: str, function: Callable[..., Result], *args: Any) -> Result:
        raise Postponed(CLUSTER)

    def train(self, job: TrainingJob, saved: Path) -> Trained:
        raise Postponed(CLUSTER)
