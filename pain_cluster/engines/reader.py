"""Collects what requests read from the residual stream, over however many passes their prompts take."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from pain_cluster.engines.intervention_layer import Windows
from pain_cluster.engines.layer import to_device
from pain_cluster.engines.request import Reading


@dataclass
class Record:
    """What one request has read so far. It stays on the device until it is asked for."""

    reading: Reading
    prompt_length: int
    pieces: list[tuple[int, Tensor]] = field(default_factory=list)  # each with its first position

    @property
    def first(self) -> int:
        return 0 if self.reading.units else self.prompt_length - 1

    def values(self) -> np.ndarray:
        """As `Reply.read`. What was never read is NaN, so that it can't pass for a number."""
        columns = self.pieces[0][1].shape[2] if self.pieces else 1
        values = np.full((self.prompt_length - self.first, len(self.reading.layers), columns), np.nan, np.float32)
        for position, piece in self.pieces:
            values[position - self.first :][: len(piece)] = piece.cpu().numpy()
        return values


class Reader:
    def __init__(self, width: int, device: torch.device) -> None:
        self.width, self.device = width, device
        self._work: dict[int, list[tuple[Tensor, Tensor | None, Tensor]]] = {}

    def lay_out(self, records: Sequence[Record], windows: Windows) -> None:
        """Settles what the next forward pass reads. There is one window for each record."""
        self._work = defaultdict(list)
        wanted: dict[Reading, list[tuple[Record, int, np.ndarray]]] = defaultdict(list)
        for record, position, row, count in zip(records, *(part.tolist() for part in windows), strict=True):
            first, end = max(position, record.first), min(position + count, record.prompt_length)
            if first < end:
                wanted[record.reading].append((record, first, np.arange(first, end) + row - position))
        for reading, stretches in wanted.items():
            units = None
            if reading.units:
                units = to_device(np.frombuffer(reading.units, np.float32).reshape(-1, self.width).copy(), self.device)
            rows = to_device(np.concatenate([rows for *_, rows in stretches]), self.device)
            shape = len(rows), len(reading.layers), self.width if units is None else len(units)
            values = torch.full(shape, torch.nan, dtype=torch.float32, device=self.device)
            for column, layer in enumerate(reading.layers):
                self._work[layer].append((rows, units, values[:, column]))
            pieces = values.split([len(rows) for *_, rows in stretches])
            for (record, first, _), piece in zip(stretches, pieces, strict=True):
                record.pieces.append((first, piece))

    @property
    def layers(self) -> Iterable[int]:
        """Those at which the next forward pass reads."""
        return self._work.keys()

    def read(self, layer: int, stream: Tensor, update: Tensor | None) -> None:
        """The arguments are those of `InterventionLayer.apply`."""
        for rows, units, into in self._work.get(layer, ()):
            rows = rows.to(stream.device)
            seen = (stream[rows] if update is None else stream[rows] + update[rows]).to(self.device, torch.float32)
            into.copy_(seen if units is None else seen @ units.T)
