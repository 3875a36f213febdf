"""What preparing a model asks of a cluster."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from pain_cluster.models.shape import Shape

Result = TypeVar("Result")


class Compute(Protocol):
    """Somewhere to run a model."""

    @property
    def device(self) -> str: ...

    def call(self, doing: str, shape: Shape, dtype: str, function: Callable[..., Result], *args: Any) -> Result:
        """Runs `function` where a model of that shape fits. `doing` tells the user what takes the time."""
        ...
