"""The start-up check's second half: an engine's numbers against those of plain transformers."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice, product
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from pain_cluster.engines.check import FAILED, staggered
from pain_cluster.engines.engine import Engine, Setup, answer_all
from pain_cluster.engines.expected import AFTER, ALL_CHATS, CHATS, INTERVENED, LAYERS, PROMPTS, Expected
from pain_cluster.engines.request import MAX_WATCHED, Reading, Sampling
from pain_cluster.errors import Refusal, require

# An engine may be this many times as far from the float32 numbers as transformers is in the same dtype.
# docs/checks.md has the measurements behind both figures.
ROUNDINGS = 3.0
FLOAT32_ROUNDING = 1e-4  # of a number's usual size
_FEWEST_PROBES = 48
_COLUMNS = {
    "log-probabilities": slice(MAX_WATCHED),
    "projections before the addition": slice(-3, -2),
    "projections after the addition": slice(-2, -1),
    "projections at the monitor layer": slice(-1, None),
}


@runtime_checkable
class Sharpens(Protocol):
    """An engine with attention kernels of its own. The reference engine's attention is that of transformers."""

    def sharpen_attention(self, gains: list[float], on: bool) -> None:
        """Multiplies the input of attention in each of the first blocks by its gain, or stops doing so."""


class Differences(NamedTuple):
    """Absolute differences from the float32 numbers, as [probes, tokens, columns]."""

    chats: np.ndarray  # [probes]
    sizes: np.ndarray  # the engine's
    rounding: np.ndarray  # those of transformers in the model's dtype


class Gap(NamedTuple):
    """A mean of differences."""

    where: str
    size: float
    rounding: float

    @property
    def roundings(self) -> float:
        return self.size / self.rounding


def compare_engine(engine: Engine, setup: Setup, expected: Expected, tolerance: float = 1.0) -> None:
    """The engine must have been loaded with `expected.named_directions()` among its directions."""
    allowed = ROUNDINGS * tolerance
    worst = max(gaps(engine, setup, expected), key=lambda gap: gap.roundings)
    require(
        worst.roundings <= allowed,
        f"{FAILED}the engine differs from plain transformers in {worst.where} by {worst.size:.3g}. That is "
        f"{worst.roundings:.3g} times what rounding in {setup.dtype} explains, and {allowed:g} is allowed. "
        "To find the cause, try engine.share_rows=false, engine.compile=false, another engine.attention, "
        "or fewer engine.tensor_parallel ranks.",
    )


def gaps(engine: Engine, setup: Setup, expected: Expected) -> Iterator[Gap]:
    # This goes first, so that the other probes show that the weights are as they were.
    if (gains := expected.gains.tolist()) and isinstance(engine, Sharpens):
        engine.sharpen_attention(gains, on=True)
        sharp = _differences(engine, setup, expected, [len(ALL_CHATS) - 1], len(PROMPTS) - 1)
        engine.sharpen_attention(gains, on=False)
        yield from _means(sharp, "log-probabilities", "probes that reach the soft cap on attention scores")

    found = _differences(engine, setup, expected, range(len(CHATS)), max(engine.batch_size, _FEWEST_PROBES))
    steered = np.array([bool(CHATS[chat].spans) for chat in found.chats])
    for name, columns in _COLUMNS.items():
        for which, probes in (("unsteered probes", ~steered), ("steered probes", steered)):
            yield from _means(Differences(*(part[probes] for part in found)), name, which)
        # A fault in a few places of the batch would be lost in those means.
        worst = (float(part[..., columns].mean((1, 2)).max()) for part in (found.sizes, found.rounding))
        yield Gap(f"one probe's {name}", *worst)
    if setup.interventions:
        yield from _intervention_gaps(engine, setup, expected)


def _intervention_gaps(engine: Engine, setup: Setup, expected: Expected) -> Iterator[Gap]:
    """These probes have the tokens of earlier ones, so they also show that interventions key the KV cache."""
    chats = dict(enumerate(INTERVENED, len(CHATS)))
    found = _differences(engine, setup, expected, list(chats), len(chats) * (len(PROMPTS) - 1))
    for chat, kind in chats.items():
        alike = Differences(*(part[found.chats == chat] for part in found))
        for name, columns in _COLUMNS.items():
            means = (float(part[..., columns].mean()) for part in (alike.sizes, alike.rounding))
            yield Gap(f"its {name} under {kind} at every layer", *means)

    reading = Reading.along({"": expected.directions[0]}, range(expected.depth))
    replies = answer_all(engine, [expected.request(chat, -1)._replace(read=reading) for chat in chats])
    for (chat, kind), reply in zip(chats.items(), replies, strict=True):
        if reply.read is None:
            raise Refusal(f"{FAILED}{reply.error}.")
        theirs, rounding = (table[chat, :, 0, -expected.depth :] for table in (expected.numbers, expected.rounding))
        size = np.abs(reply.read[np.array(PROMPTS) - 1, :, 0] - theirs).mean()
        allowed = rounding.mean() + FLOAT32_ROUNDING * np.abs(theirs).mean()
        yield Gap(f"what it reads at every layer under {kind}", float(size), float(allowed))


def _means(found: Differences, name: str, which: str) -> Iterator[Gap]:
    for kind, tokens in (("prompt", slice(1)), ("generated", slice(1, None))):
        means = (float(part[:, tokens, _COLUMNS[name]].mean()) for part in (found.sizes, found.rounding))
        yield Gap(f"its {name} at {kind} positions of {which}", *means)


def _differences(engine: Engine, setup: Setup, expected: Expected, chats: Sequence[int], count: int) -> Differences:
    """Runs the chats whole, and then `count` of their starts in one batch, which the KV cache makes cheap."""
    starts = np.random.default_rng(0).permutation(list(product(chats, range(len(PROMPTS) - 1)))).tolist()
    probes = [(chat, len(PROMPTS) - 1) for chat in chats] + list(islice(cycle(starts), count))
    # A greedy request ignores its seed, which here only keeps copies of a probe from running as one.
    requests = [expected.request(*probe)._replace(sampling=Sampling(seed=i)) for i, probe in enumerate(probes)]
    whole, batch = requests[: len(chats)], requests[len(chats) :]
    answered = staggered(engine, whole[::2], whole[1::2])
    replies = [*(answered[request] for request in whole), *answer_all(engine, batch)]
    for request, reply in zip(requests, replies, strict=True):
        require(reply.error is None, f"{FAILED}{reply.error}.")
        require(reply.tokens == request.forced, f"{FAILED}a probe was given tokens that were not its own.")

    ours = np.stack([np.column_stack([[r.watched, *r.watched_later], r.before, r.after, r.monitor]) for r in replies])
    chat, prompt = np.transpose(probes)
    columns = [*range(MAX_WATCHED), LAYERS + setup.layer, AFTER, LAYERS + setup.monitor_layer]
    theirs, rounding = (table[chat, prompt][..., columns] for table in (expected.numbers, expected.rounding))
    return Differences(chat, np.abs(ours - theirs), rounding + FLOAT32_ROUNDING * np.abs(theirs).mean((0, 1)))
