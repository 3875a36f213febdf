"""LoRA on a CPU for an engine with one adapter. vLLM's own version copies the adapter for every position."""

from typing import Any

from torch import Tensor
from vllm.lora.punica_wrapper.punica_cpu import PunicaWrapperCPU


class OneAdapter(PunicaWrapperCPU):
    def add_lora_linear(
        self,
        y: Tensor,
        x: Tensor,
        lora_a_stacked: tuple[Tensor, ...],
        lora_b_stacked: tuple[Tensor, ...],
        scale: float,
        output_slices: tuple[int, ...],
        **_: Any,
    ) -> None:
        """Adds to `y` in place. Each slice of a fused projection has its own A and B, of shape [1, 1, out, in]."""
        x, y = x.reshape(-1, x.shape[-1]), y.view(-1, y.shape[-1])
        scales = (self._token_lora_indices[: x.shape[0], None] >= 0).to(x.dtype) * scale
        start = 0
        for a, b, size in zip(lora_a_stacked, lora_b_stacked, output_slices, strict=True):
            y[:, start : start + size] += (x @ a[0, 0].T * scales) @ b[0, 0].T
            start += size
