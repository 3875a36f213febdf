"""Applies each request's interventions to its own rows of a batch, at any layer.

It is ordinary eager torch, the same in both engines and on any device, and it never makes the host wait. What it does
changes from step to step, so it can't be part of a compiled graph: `engines/vllm/operator.py` keeps it outside.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from pain_cluster.engines.interventions import Intervention
from pain_cluster.engines.layer import to_device


class Windows(NamedTuple):
    """The stretch of each request that is in a forward pass. The rows rise from request to request."""

    positions: np.ndarray  # the first, counted in its request
    rows: np.ndarray  # where that is in the pass
    counts: np.ndarray

    def pick(self, which: np.ndarray) -> "Windows":
        return Windows(*(part[which] for part in self))


@dataclass(eq=False)
class _Operation:
    """What requests share if they have the same kind, vector and layers at the same place in their lists."""

    order: int
    kind: str
    vectors: Tensor  # [rows, width]
    layers: tuple[int, ...]

    def apply(self, stream: Tensor, numbers: Tensor) -> None:
        """Changes [positions, width] in place. `numbers` is [positions, 1]."""
        vectors, numbers = self.vectors.to(stream.device), numbers.to(stream.device)
        if self.kind == "add":
            stream += numbers.to(stream.dtype) * vectors
            return
        along = stream.float() @ vectors.T
        # The product stays in float32 until it is subtracted, so the stream is rounded only once.
        stream -= (along if self.kind == "ablate" else (along - numbers).clamp(min=0)) @ vectors


class Schedule(NamedTuple):
    """One request's interventions, as arrays that a step can join with the others' without a loop."""

    operations: list[_Operation]  # Their vectors stay on the device for as long as a schedule holds them.
    ranges: np.ndarray  # [interventions, 3]: the operation's order, start and end
    numbers: np.ndarray


class InterventionLayer:
    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype, self.device = dtype, device
        self._serials = itertools.count()
        self._by_content: WeakValueDictionary[tuple[int, str], _Operation] = WeakValueDictionary()
        self._by_order: WeakValueDictionary[int, _Operation] = WeakValueDictionary()
        self._work: dict[int, list[tuple[_Operation, slice | Tensor, Tensor]]] = {}

    def schedule(self, interventions: Sequence[Intervention]) -> Schedule:
        operations = [self._operation(place, intervention) for place, intervention in enumerate(interventions)]
        ranges = [(o.order, i.start, i.end) for o, i in zip(operations, interventions, strict=True)]
        numbers = np.array([intervention.number for intervention in interventions], np.float32)
        return Schedule(operations, np.array(ranges, np.int64).reshape(-1, 3), numbers)

    def _operation(self, place: int, intervention: Intervention) -> _Operation:
        if (operation := self._by_content.get((place, intervention.operation))) is None:
            vectors = to_device(intervention.rows.copy(), self.device)
            vectors = vectors.to(self.dtype) if intervention.kind == "add" else vectors
            # Run in this order, operations follow every request's own list.
            order = (place << 40) + next(self._serials)
            operation = _Operation(order, intervention.kind, vectors, intervention.layers)
            self._by_content[place, intervention.operation] = self._by_order[order] = operation
        return operation

    def lay_out(self, schedules: Sequence[Schedule], windows: Windows) -> None:
        """Settles what the next forward pass does. There is one window for each schedule."""
        self._work = defaultdict(list)
        if not schedules:
            return
        order, start, end = np.concatenate([schedule.ranges for schedule in schedules]).T
        numbers = np.concatenate([schedule.numbers for schedule in schedules])
        window = windows.pick(np.repeat(np.arange(len(schedules)), [len(s.numbers) for s in schedules]))
        first = np.maximum(start, window.positions)
        counts = np.minimum(end, window.positions + window.counts) - first
        acting = np.flatnonzero(counts > 0)
        if not len(acting):
            return
        acting = acting[np.argsort(order[acting], kind="stable")]
        counts, first_rows = counts[acting], (window.rows + first - window.positions)[acting]
        offsets = counts.cumsum() - counts
        rows = (first_rows - offsets).repeat(counts) + np.arange(counts.sum())
        rows_there = to_device(rows, self.device)
        numbers_there = to_device(numbers[acting].repeat(counts), self.device)[:, None]

        orders, firsts = np.unique(order[acting], return_index=True)
        for one, (a, b) in zip(orders.tolist(), itertools.pairwise([*offsets[firsts], len(rows)]), strict=True):
            unbroken = rows[b - 1] - rows[a] == b - 1 - a
            work = self._by_order[one], slice(rows[a], rows[b - 1] + 1) if unbroken else rows_there[a:b]
            for layer in work[0].layers:
                self._work[layer].append((*work, numbers_there[a:b]))

    @property
    def layers(self) -> Iterable[int]:
        """Those at which the next forward pass acts."""
        return self._work.keys()

    def apply(self, layer: int, stream: Tensor, update: Tensor | None) -> None:
        """Changes a block's [rows, width] output in place. vLLM's own blocks hand it on in two parts, to be summed.

        Rows that no intervention covers keep their bits.
        """
        for operation, rows, numbers in self._work.get(layer, ()):
            rows = rows if isinstance(rows, slice) else rows.to(stream.device)
            changed = stream[rows]  # A slice gives a view, which spares the copies.
            if update is not None:
                changed += update[rows]
                update[rows].zero_() if isinstance(rows, slice) else update.index_fill_(0, rows, 0)
            operation.apply(changed, numbers)
            if not isinstance(rows, slice):
                stream.index_copy_(0, rows, changed)
