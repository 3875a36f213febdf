"""Interventions and readings inside vLLM, as an operator that follows every block.

vLLM cuts its compiled graph at this operator, as it does at attention, and captures only the pieces between the cuts.
So the operator's Python runs at every step, and a new intervention needs no new graph.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pain_cluster.engines.intervention_layer import InterventionLayer, Schedule, Windows
from pain_cluster.engines.reader import Reader, Record
from pain_cluster.engines.vllm.request_settings import RequestSettings
from pain_cluster.errors import require

NAME = "pain_cluster::intervene"


class BatchInterventions:
    """The interventions and readings of the requests in a worker's slots."""

    current: "BatchInterventions"  # An operator takes only tensors and numbers, so it finds its work here.

    def __init__(self, blocks: Sequence[nn.Module], width: int, dtype: torch.dtype, device: torch.device) -> None:
        self.layer, self.reader = InterventionLayer(dtype, device), Reader(width, device)
        self.schedules: dict[int, Schedule] = {}  # by slot
        self.reading: dict[int, Record] = {}  # by slot
        self.records: dict[int, Record] = {}  # by key, since a request that is started again comes back in another slot
        for number, block in enumerate(blocks):
            block.steering_number = number  # type: ignore[assignment]
            block.register_forward_hook(_after_block)
        BatchInterventions.current = self

    def add_request(self, slot: int, settings: RequestSettings) -> None:
        self.schedules.pop(slot, None)
        self.reading.pop(slot, None)
        if interventions := settings.request.interventions:
            self.schedules[slot] = self.layer.schedule(interventions)
        if reading := settings.request.read:
            self.reading[slot] = self.records.setdefault(settings.key, Record(reading, settings.prompt_length))

    def lay_out(self, slots: np.ndarray, windows: Windows) -> None:
        parts: tuple[tuple[Any, dict[int, Any]], ...] = (self.layer, self.schedules), (self.reader, self.reading)
        for part, by_slot in parts:
            which = np.flatnonzero([slot in by_slot for slot in slots.tolist()])
            part.lay_out([by_slot[slot] for slot in slots[which].tolist()], windows.pick(which))
        BatchInterventions.current = self

    @property
    def layers(self) -> set[int]:
        return {*self.layer.layers, *self.reader.layers}

    def take_reading(self, key: int) -> np.ndarray | None:
        if (record := self.records.pop(key, None)) is None:
            return None
        values = record.values()
        record.pieces.clear()  # Its slot may stay empty for a long time.
        return values


def _intervene(stream: Tensor, update: Tensor | None, layer: int) -> None:
    require(
        not (stream.is_cuda and torch.cuda.is_current_stream_capturing()),
        "vLLM is capturing the interventions in a CUDA graph, where they would do nothing. Use engine.compile=false.",
    )
    current, stream = BatchInterventions.current, stream.view(-1, stream.shape[-1])
    current.layer.apply(layer, stream, update)
    current.reader.read(layer, stream, update)


torch.library.define(NAME, "(Tensor(a!) stream, Tensor(b!)? update, int layer) -> ()")
torch.library.impl(NAME, "CompositeExplicitAutograd", _intervene)
torch.library.register_fake(NAME, lambda stream, update, layer: None)


def _after_block(block: Any, _: Any, output: Tensor | tuple[Tensor, Tensor]) -> None:
    update, stream = output if isinstance(output, tuple) else (None, output)
    torch.ops.pain_cluster.intervene(stream, update, block.steering_number)
