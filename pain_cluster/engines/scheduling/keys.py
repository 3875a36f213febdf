"""Gives each position a number that stands for its token and all that acts on it.

Two sequences have the same activations for as long as their numbers agree. These are serial numbers and not hashes, so
different positions never get the same one.
"""

from collections.abc import Hashable
from itertools import pairwise

import numpy as np

from pain_cluster.engines.request import Request
from pain_cluster.engines.scheduling.sequence import TokenSequence


class PositionKeys:
    def __init__(self, steering_layer: int, salted: bool) -> None:
        self.steering_layer, self.salted = steering_layer, salted
        self.states: dict[Hashable, int] = {}

    def of(self, sequence: TokenSequence, layer: int) -> np.ndarray:
        """For the blocks up to and including `layer`. Steering acts on what leaves a block, so its own is left out.

        A position whose token is still to come has only its steering.
        """
        request, length = sequence.request, sequence.length
        acting: list[tuple[int, int, Hashable]] = []
        if self.steering_layer < layer:
            acting += [(span.start, span.end, ("span", span.direction, span.strength)) for span in request.spans]
        acting += [(i.start, i.end, (i.operation, i.number)) for i in request.interventions if i.layers[0] < layer]
        throughout = layer, request.adapter, self.salted and (request.schedule, request.interventions)
        keys = np.empty(length, np.int64)
        inner = {edge for start, end, _ in acting for edge in (start, end) if 0 < edge < length}
        for first, last in pairwise([0, *sorted(inner), length]):
            state = throughout, *[what for start, end, what in acting if start <= first < end]
            keys[first:last] = self.states.setdefault(state, len(self.states)) << 32
        keys[: len(sequence.prompt)] += sequence.prompt
        return keys

    def first_steered_layer(self, request: Request) -> int | None:
        layers = [intervention.layers[0] for intervention in request.interventions]
        return min([self.steering_layer, *layers] if request.spans else layers, default=None)
