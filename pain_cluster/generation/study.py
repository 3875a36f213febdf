"""Replies on one model, in the form that workers run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pain_cluster.chat.prompts import draw_seed, reply_text
from pain_cluster.engines.interventions import Intervention
from pain_cluster.engines.request import Request, Sampling, Span
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.running.study import Cost, Row, SchedulerOptions, ShareGauge
from pain_cluster.running.tasks import Task

VERSION = 1  # of these columns and what they mean
SCHEMA = pa.schema(
    dict.fromkeys(["test", "group", "model"], pa.string())  # Each reply is a group by itself.
    | {"number": pa.int32(), "prompt": pa.string()}
    | {"messages": pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))}
    | {"arm": pa.string(), "direction": pa.string(), "direction_seed": pa.int64(), "layer": pa.int32()}
    | {"strength": pa.float64(), "multiplier": pa.float64(), "seed": pa.int64()}
    | {"reply": pa.string(), "tokens": pa.list_(pa.int32()), "stopped": pa.bool_()}
)
_LEASE = 256  # replies, since a worker takes one lease a step


class Variant(NamedTuple):
    """One of the replies that every prompt gets."""

    arm: str
    strength: float
    seed: int


class ArmVersion(NamedTuple):
    """An arm, with one choice of its random direction if it has any."""

    added: str | None  # the engine's name for the vector
    multiplier: float
    interventions: tuple[Intervention, ...]
    columns: Row


class EncodedPrompt(NamedTuple):
    tokens: np.ndarray
    repeat: int  # how many earlier prompts are the same
    columns: Row


def test_ids(prompts: Sequence[str], variants: Sequence[Variant]) -> Iterator[str]:
    return (f"{prompt}/{arm}/{strength!r}/{seed}" for prompt in prompts for arm, strength, seed in variants)


@dataclass
class GenerationStudy:
    scheduler_options = SchedulerOptions(gauges=(ShareGauge("cut_share", "Share of replies cut at max_tokens", "cut"),))

    prompts: Mapping[str, EncodedPrompt]  # by id
    variants: Sequence[Variant]
    arms: Mapping[str, Sequence[ArmVersion]]  # The versions go round with the prompt.
    directions: dict[str, np.ndarray]
    sampling: Sampling
    max_tokens: int
    chat_format: ChatFormat
    schema: pa.Schema

    def __post_init__(self) -> None:
        self.longest_request = max(len(prompt.tokens) for prompt in self.prompts.values()) + self.max_tokens
        self.strength = max(abs(strength * self.arms[arm][0].multiplier) for arm, strength, _ in self.variants)
        self.interventions = any(versions[0].interventions for versions in self.arms.values())

    def groups(self) -> Iterator[list[str]]:
        ids = test_ids(list(self.prompts), self.variants)
        return iter(lambda: list(islice(ids, _LEASE)), [])

    def cost(self, group: str) -> Cost:
        return Cost(tests=1, tokens=len(self.prompts[group.partition("/")[0]].tokens) + self.max_tokens, rounds=1)

    def run(self, group: str) -> Task[list[Row]]:
        name, arm, *numbers = group.split("/")
        prompt, strength, seed = self.prompts[name], float(numbers[0]), int(numbers[1])
        version = self.arms[arm][(prompt.columns["number"] - 1) % len(self.arms[arm])]
        tokens, size, stop = tuple(prompt.tokens.tolist()), strength * version.multiplier, self.chat_format.stop
        spans = (Span(0, len(tokens) + self.max_tokens, version.added, size),) if version.added and size else ()
        sampling = self.sampling._replace(
            seed=draw_seed(seed, tokens, prompt.repeat) if self.sampling.temperature else 0
        )
        (reply,) = yield [Request(tokens, self.max_tokens, spans, sampling, stop, interventions=version.interventions)]
        about = {"test": group, "group": group, "arm": arm, "strength": strength, "seed": seed}
        said = {"reply": reply_text(reply.tokens, self.chat_format), "tokens": reply.tokens}
        return [prompt.columns | version.columns | about | said | {"stopped": reply.tokens[-1] in stop}]

    def tally(self, rows: list[Row]) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for row in rows:
            counts[row["arm"], "answers"] += 1
            counts[row["arm"], "cut"] += not row["stopped"]
        return counts
