"""Paged causal attention in plain torch, with sliding windows and soft-capping."""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from vllm.v1.attention.backend import AttentionMetadataBuilder, MultipleOf
from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackend, CPUAttentionBackendImpl

_GATHERED_BYTES = 4 << 20  # of KV for one call, so that it is still in the processor's cache when it is read


class Bundle(NamedTuple):
    """Requests with equally many new positions, which share one call."""

    rows: Tensor  # [requests × new]: where their queries are in the batch
    pages: Tensor  # [requests × KV heads × blocks]: rows of the cache seen as [blocks × KV heads, the rest]
    mask: Tensor  # [requests, 1, new × queries a KV head, keys]: 0 or -inf


class Batch:
    """One step's requests. Layers with the same window share their bundles."""

    def __init__(self, common: Any) -> None:
        self.num_actual_tokens, self.slot_mapping = common.num_actual_tokens, common.slot_mapping
        self.table = common.block_table_tensor
        self.starts, self.lengths = common.query_start_loc.tolist(), common.seq_lens.tolist()
        self.by_new: dict[int, list[int]] = defaultdict(list)
        for request in sorted(range(common.num_reqs), key=self.lengths.__getitem__, reverse=True):
            if new := self.starts[request + 1] - self.starts[request]:
                self.by_new[new].append(request)
        self._bundles: dict[int, list[Bundle]] = {}

    def bundles(self, cache: Tensor, group: int, window: int) -> list[Bundle]:
        if window not in self._bundles:
            token_bytes = cache.shape[1] * cache.shape[3] * cache.element_size()
            self._bundles[window] = bundles = []
            for new, requests in self.by_new.items():
                size = max(_GATHERED_BYTES // (token_bytes * self.lengths[requests[0]]), 1)
                for start in range(0, len(requests), size):
                    bundles.append(self._bundle(requests[start : start + size], new, cache, group, window))
        return self._bundles[window]

    def _bundle(self, requests: list[int], new: int, cache: Tensor, group: int, window: int) -> Bundle:
        _, heads, block, _ = cache.shape
        blocks = -(-self.lengths[requests[0]] // block)
        steps = torch.arange(new)
        rows = torch.tensor([self.starts[request] for request in requests])[:, None] + steps
        positions = torch.tensor([self.lengths[request] - new for request in requests])[:, None] + steps
        distance = positions[:, None, :, None] - torch.arange(blocks * block)
        hidden = (distance < 0) | (distance >= window) if window > 0 else distance < 0
        mask = torch.zeros(hidden.shape).masked_fill_(hidden, -torch.inf).repeat_interleave(group, dim=2)
        pages = self.table[requests, None, :blocks].long() * heads + torch.arange(heads)[:, None]
        return Bundle(rows.flatten(), pages.flatten(), mask)


class BatchBuilder(AttentionMetadataBuilder):
    def __init__(self, kv_cache_spec: Any, layer_names: Any, vllm_config: Any, device: Any) -> None:
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)

    def build(self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False) -> Batch:
        return Batch(common_attn_metadata)


class TorchAttention(CPUAttentionBackendImpl):
    """The cache is [blocks, KV heads, block size, key and value]."""

    def do_kv_cache_update(self, layer: Any, key: Tensor, value: Tensor, cache: Tensor, slots: Tensor) -> None:
        # Padding has slot -1, and goes to block 0, which no request owns.
        slots, block = slots.clamp(min=0), cache.shape[2]
        cache[slots // block, :, slots % block] = torch.cat([key, value], -1)[: len(slots)]

    def forward(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: Batch | None,
        output: Tensor,
        **_: Any,
    ) -> Tensor:
        if attn_metadata is None:
            return output.zero_()
        heads, size = kv_cache.shape[1], query.shape[2]
        group = query.shape[1] // heads
        pages = kv_cache.view(kv_cache.shape[0] * heads, -1)
        for rows, wanted, mask in attn_metadata.bundles(kv_cache, group, self.sliding_window):
            count = len(mask)
            keys, values = pages.index_select(0, wanted).view(count, heads, -1, 2 * size).float().chunk(2, -1)
            # The queries of one KV head go in as one longer sequence, so its keys are read once.
            queries = query[rows].view(count, -1, heads, group, size).transpose(1, 2).flatten(2, 3).float()
            mixed = self._attend(queries, keys, values, mask).unflatten(2, (-1, group)).transpose(1, 2)
            output[rows] = mixed.reshape(len(rows), -1, size).to(output.dtype)
        return output

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        cap = self.logits_soft_cap
        if not cap:
            return scaled_dot_product_attention(queries, keys, values, mask, scale=self.scale)
        scores = (queries @ keys.mT).mul_(self.scale / cap).tanh_().mul_(cap)
        return scores.add_(mask).softmax(-1) @ values


class TorchAttentionBackend(CPUAttentionBackend):
    @staticmethod
    def get_impl_cls() -> type:
        return TorchAttention

    @staticmethod
    def get_builder_cls() -> type:
        return BatchBuilder

    @staticmethod
    def get_supported_kernel_block_sizes(kv_cache_spec: Any = None) -> list[Any]:
        return [MultipleOf(16)]

    @classmethod
    def get_supported_head_sizes(cls) -> list[int]:
        return []  # any
