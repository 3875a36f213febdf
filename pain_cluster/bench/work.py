"""Counts the positions that different ways of running the same requests must compute, and samples them."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise

import numpy as np

from pain_cluster.engines.config import BLOCK
from pain_cluster.engines.request import Request

Trace = dict[Request, int]  # each distinct request, and how many tokens it generated


def floor(requests: Iterable[Request], block: int = 1) -> int:
    """Prompt positions that are distinct in tokens and steering history, when whole blocks can be shared."""
    states: dict[tuple[str, float], int] = {}
    arms: dict[tuple[object, ...], int] = {}
    histories = set()
    for request in requests:
        history = np.array(request.tokens, np.int64)
        for span in request.spans:
            history[span.start : span.end] += states.setdefault((span.direction, span.strength), len(states) + 1) << 32
        # Those of an arm act at every position, so they set the whole history apart.
        history += arms.setdefault(request.interventions, len(arms)) << 48
        histories.add(history.tobytes())
    # In sorted order, each history shares the most with the one before it.
    total, previous = 0, np.zeros(0, np.int64)
    for history in (np.frombuffer(encoded, np.int64) for encoded in sorted(histories)):
        overlap = min(len(history), len(previous))
        differences = np.flatnonzero(history[:overlap] != previous[:overlap])
        shared = int(differences[0]) if len(differences) else overlap
        total, previous = total + len(history) - shared // block * block, history
    return total


def layered_floor(requests: Collection[Request], layer: int, depth: int) -> float:
    """The floor of each block, averaged. Steering acts on what leaves a block, so it sets apart only those above."""
    steered = {layer, *(intervention.layers[0] for request in requests for intervention in request.interventions)}
    total = 0
    for first, last in pairwise(sorted({0, depth, *(below + 1 for below in steered)})):
        seen = (
            request._replace(
                spans=request.spans if layer < first else (),
                interventions=tuple(i for i in request.interventions if i.layers[0] < first),
            )
            for request in requests
        )
        total += floor(seen) * (last - first)
    return total / depth


def uncached(trace: Trace) -> int:
    return sum(len(request.tokens) + generated - 1 for request, generated in trace.items())


def salted(trace: Trace) -> int:
    """With a cache that never evicts, and shares only between requests with the same whole schedule."""
    by_schedule = defaultdict(list)
    for request in trace:
        by_schedule[request.schedule, request.interventions].append(request)
    prompts = sum(floor(requests, BLOCK) for requests in by_schedule.values())
    return prompts + sum(generated - 1 for generated in trace.values())


def batches(requests: list[Request], size: int, count: int) -> list[list[Request]]:
    """Spread evenly over the lengths. Each has near-equal lengths, which spares a padded baseline its padding."""
    by_length = sorted(requests, key=lambda request: len(request.tokens))
    starts = (int(max(len(by_length) - size, 0) * (i + 0.5) / count) for i in range(count))
    sample = [by_length[start : start + size] for start in starts]
    random.Random(0).shuffle(sample)  # so that a slow minute doesn't fall on one length
    return sample


def interleaved(samples: Iterable[list[list[Request]]]) -> list[list[Request]]:
    """The batches of all the samples, with each sample spread evenly through the list."""
    placed = [((i + 0.5) / len(sample), batch) for sample in samples for i, batch in enumerate(sample)]
    return [batch for _, batch in sorted(placed, key=lambda pair: pair[0])]
