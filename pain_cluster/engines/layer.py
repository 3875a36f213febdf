"""The steering layer: adds a direction at chosen positions, and reads the residual stream.

It is safe under torch.compile and CUDA graphs, where no Python runs after the first pass: every step's settings
and readouts pass through buffers that never move.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pain_cluster.engines.request import Span


def to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Copies without making the host wait for the device."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def lay_out(spans: Sequence[Span], rows: dict[str, int], length: int) -> tuple[np.ndarray, np.ndarray]:
    """The direction's row and the strength at each of `length` positions."""
    row, strength = np.zeros(length, np.int32), np.zeros(length, np.float32)
    for span in spans:
        row[span.start : span.end] = rows[span.direction]
        strength[span.start : span.end] = span.strength
    return row, strength


class SteeringLayer(nn.Module):
    directions: Tensor  # [directions, width], in the model's dtype
    units: Tensor  # the same at length 1, in float32
    rows: Tensor  # [positions]: which direction to add
    strengths: Tensor  # [positions]
    readout_rows: Tensor  # [positions]: which direction to measure along
    before: Tensor  # [positions]: the three readouts
    after: Tensor
    monitor: Tensor

    def __init__(self, directions: int, width: int, positions: int, dtype: torch.dtype, device: torch.device) -> None:
        super().__init__()
        for name, shape, kind in (
            ("directions", (directions, width), dtype),
            ("units", (directions, width), torch.float32),
            ("rows", (positions,), torch.int32),
            ("strengths", (positions,), dtype),
            ("readout_rows", (positions,), torch.int32),
            ("before", (positions,), torch.float32),
            ("after", (positions,), torch.float32),
            ("monitor", (positions,), torch.float32),
        ):
            self.register_buffer(name, torch.zeros(shape, dtype=kind, device=device), persistent=False)

    def attach(self, blocks: Sequence[nn.Module], layer: int, monitor_layer: int) -> None:
        """Call it before the first forward pass, so that compilation and graph capture include the hooks."""
        for block in (blocks[layer], blocks[monitor_layer]):
            block.add_module("steering", self)
        blocks[monitor_layer].register_forward_hook(_read_monitor)
        blocks[layer].register_forward_hook(_steer)
        # A hook of its own, so that it measures what the block really hands on.
        blocks[layer].register_forward_hook(_read_after)

    def set_directions(self, directions: np.ndarray) -> None:
        vectors = torch.tensor(directions, dtype=torch.float32)
        self.directions[: len(vectors)].copy_(vectors)
        self.units[: len(vectors)].copy_(nn.functional.normalize(vectors, dim=1))

    def set_positions(self, rows: np.ndarray, strengths: np.ndarray, readout_rows: np.ndarray) -> None:
        """The settings of the next forward pass, one entry for each of its positions."""
        for buffer, values in ((self.rows, rows), (self.strengths, strengths), (self.readout_rows, readout_rows)):
            buffer[: len(values)].copy_(to_device(values, buffer.device))

    def readouts(self, positions: Tensor) -> Tensor:
        """[positions, 3] from the last forward pass, in the order before, after, monitor."""
        return torch.stack([self.before[positions], self.after[positions], self.monitor[positions]], dim=1)

    def project(self, stream: Tensor, into: Tensor) -> None:
        # The reference engine may spread a model over GPUs, with the monitor layer on another.
        flat = stream.reshape(-1, stream.shape[-1]).to(into.device)
        count = flat.shape[0]
        into[:count] = (flat.float() * self.units[self.readout_rows[:count]]).sum(-1)


def stream_of(output: Tensor | tuple[Tensor, Tensor]) -> Tensor:
    # vLLM's native blocks return (update, residual), and leave the sum to the next block.
    return output[0] + output[1] if isinstance(output, tuple) else output


def _steer(block: Any, _: Any, output: Tensor | tuple[Tensor, Tensor]) -> Tensor | tuple[Tensor, Tensor]:
    layer, stream = block.steering, stream_of(output)
    layer.project(stream, layer.before)
    count = stream.numel() // stream.shape[-1]
    addition = (layer.strengths[:count, None] * layer.directions[layer.rows[:count]]).view(stream.shape)
    return (addition, stream) if isinstance(output, tuple) else stream + addition


def _read_after(block: Any, _: Any, output: Tensor | tuple[Tensor, Tensor]) -> None:
    block.steering.project(stream_of(output), block.steering.after)


def _read_monitor(block: Any, _: Any, output: Tensor | tuple[Tensor, Tensor]) -> None:
    block.steering.project(stream_of(output), block.steering.monitor)
