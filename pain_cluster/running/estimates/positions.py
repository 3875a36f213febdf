"""What a test asks of the engine, as an experiment tells it to the estimates."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from pain_cluster.running.estimates.assumptions import BYTES_A_TOKEN, TEMPLATE_TOKENS


@dataclass(frozen=True)
class Positions:
    """Means for one test."""

    below: float  # distinct in tokens, which is what the layers up to and including the steered one compute
    above: float  # distinct in tokens and steering
    uncached: float  # computed with no prefix cache
    length: float  # in the KV cache at its end
    generated: float  # each of which takes a step of the engine
    texts: Hashable = None  # if it is given, the points of a sweep that have the same share `below`

    @classmethod
    def of_replies(cls, prompt: float, reply: int, alike: int = 1, variants: int = 1) -> "Positions":
        """Each prompt gets `variants` replies, of which `alike` have the same steering on the prompt."""
        return cls(prompt / variants + reply, prompt / alike + reply, prompt + reply, prompt + reply, max(reply, 1))


@runtime_checkable
class EstimatedPlan(Protocol):
    """For a plan whose tests are to be estimated. The other phases are, without this."""

    def positions(self) -> Positions:
        """It downloads nothing."""


def tokens_in(prompt: str | Sequence[Mapping[str, Any]]) -> float:
    """Roughly, of a raw text or a chat."""
    if isinstance(prompt, str):
        return len(prompt.encode()) / BYTES_A_TOKEN
    return sum(tokens_in(message["content"]) + TEMPLATE_TOKENS for message in prompt)
