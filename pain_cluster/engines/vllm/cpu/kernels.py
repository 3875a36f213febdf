"""Torch in place of the model runner's Triton bookkeeping kernels, which a CPU could only interpret.

They cover one sampled token a request, with no drafts and no context parallelism: all that our engine asks for.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from vllm.v1.worker.gpu import block_table, buffer_utils, input_batch, model_runner


def install() -> None:
    for function in (prepare_prefill_inputs, prepare_pos_seq_lens, combine_sampled_and_draft_tokens, post_update):
        setattr(model_runner, function.__name__, function)
    input_batch.get_num_sampled_and_rejected = get_num_sampled_and_rejected
    buffer_utils.StagedWriteTensor.apply_write = apply_write
    buffer_utils.FusedStagedWriter.apply = apply_writes
    block_table.BlockTables.gather_block_tables = gather_block_tables
    block_table.BlockTables.compute_slot_mappings = compute_slot_mappings


def _spread(values: Tensor, starts: Tensor) -> Tensor:
    """Each request's value, once for each of its positions in the batch."""
    return values.repeat_interleave(starts[: len(values) + 1].diff())


def _positions(slots: Tensor, starts: Tensor, computed: Tensor) -> Tensor:
    offsets = _spread(computed[slots] - starts[: len(slots)], starts)
    return offsets + torch.arange(len(offsets))


def prepare_prefill_inputs(
    input_ids: Tensor, _next: Tensor, slots: Tensor, starts: Tensor, tokens: Tensor, _length: Tensor, computed: Tensor
) -> None:
    positions = _positions(slots, starts, computed)
    input_ids[: len(positions)] = tokens[_spread(slots, starts), positions]


def prepare_pos_seq_lens(slots: Tensor, starts: Tensor, computed: Tensor, pos: Tensor, seq_lens: Tensor) -> None:
    positions = _positions(slots, starts, computed)
    pos[: len(positions)] = positions
    seq_lens.zero_()[: len(slots)] = computed[slots] + starts[: len(slots) + 1].diff()


def combine_sampled_and_draft_tokens(
    input_ids: Tensor, slots: Tensor, last: Tensor, starts: Tensor, seq_lens: Tensor, prefill_len: Tensor, *_: Any
) -> Tensor:
    ends = starts[1 : len(slots) + 1].long() - 1
    decoding = seq_lens[: len(slots)] > prefill_len[slots]
    input_ids[ends[decoding]] = last.view(-1)[slots[decoding]].to(input_ids.dtype)
    return ends


def get_num_sampled_and_rejected(
    sampled: Tensor, seq_lens: Tensor, _logits: Tensor, slots: Tensor, prefill_len: Tensor
) -> tuple[Tensor, Tensor]:
    return sampled * (seq_lens[: len(slots)] >= prefill_len[slots]), torch.zeros_like(sampled)


def post_update(
    slots: Tensor,
    computed: Tensor,
    last: Tensor,
    _penalty_counts: Tensor | None,
    sampled_tokens: Tensor,
    sampled: Tensor,
    _rejected: Tensor,
    starts: Tensor,
    tokens: Tensor,
    total_len: Tensor,
    *_: Any,
) -> None:
    computed[slots] += starts[: len(slots) + 1].diff()
    slots, new = slots[sampled > 0], sampled_tokens[sampled > 0, 0]
    last.view(-1)[slots] = new.to(last.dtype)
    tokens[slots, total_len[slots]] = new.to(tokens.dtype)
    total_len[slots] += 1


def apply_write(self: Any) -> None:
    if not self._staged_write_indices:
        return
    contents, target, begin = np.concatenate(self._staged_chunks()), self.gpu.view(self.num_rows, -1).numpy(), 0
    writes = zip(self._staged_write_indices, self._staged_write_starts, self._staged_write_cu_lens, strict=True)
    for row, column, end in writes:
        target[row, column : column + end - begin] = contents[begin:end]
        begin = end
    self.clear_staged_writes()


def apply_writes(self: Any, tensors: list[Any], *_: Any) -> None:
    for tensor in tensors:
        apply_write(tensor)


def gather_block_tables(self: Any, slots: Tensor, num_reqs_padded: int, **_: Any) -> tuple[Tensor, ...]:
    """Entries past a request's end or before its window are stale; our attention masks them."""
    return tuple(table.gpu[slots] for table in self.block_tables)


def compute_slot_mappings(
    self: Any, slots: Tensor, starts: Tensor, positions: Tensor, num_tokens_padded: int
) -> Tensor:
    owners = _spread(slots, starts)
    positions = positions[: len(owners)]
    mappings = self.slot_mappings[:, :num_tokens_padded].fill_(-1)
    for mapping, table, size in zip(mappings, self.block_tables, self.block_sizes, strict=True):
        mapping[: len(owners)] = table.gpu[owners, positions // size] * size + positions % size
    return mappings
