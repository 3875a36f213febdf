"""Runs a step as `engines/scheduling/shared_rows.py` plans it, the same on a GPU and a CPU.

Its layers differ in their number of rows, which no compiled or captured graph can, so such a step runs eagerly. All
that is changed here is changed for that step only, and the compiler never sees it.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.attention import Attention
from vllm.v1.worker.gpu import model_runner
from vllm.v1.worker.gpu.attn_utils import build_attn_metadata

from pain_cluster.engines.config import BLOCK
from pain_cluster.engines.layer import stream_of, to_device
from pain_cluster.engines.scheduling.sequence import Copy
from pain_cluster.engines.scheduling.shared_rows import SharedRows, ring_rows
from pain_cluster.errors import require


class RowSharing:
    """`hooked` gives the layers after which something steers or reads by row, in the step that is being run."""

    def __init__(self, runner: Any, blocks: Sequence[Any], hooked: Callable[[], Collection[int]]) -> None:
        self.runner, self.blocks, self.hooked = runner, blocks, hooked
        self.attentions = [next(m for m in block.modules() if isinstance(m, Attention)) for block in blocks]
        # Made now, so that vLLM leaves room for it when it sizes the KV cache.
        shape = ring_rows(runner.max_num_tokens), runner.model_config.get_hidden_size()
        self.ring = torch.empty(shape, dtype=runner.dtype, device=runner.device)
        runner.execute_model = partial(self._execute, runner.execute_model)

    def _execute(self, execute: Callable[..., Any], step: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(step, "shared", None) is None:
            return execute(step, *args, **kwargs)
        shared_step = _SharedStep(self, step.shared, step.num_scheduled_tokens)
        with (
            _around(model_runner, "dispatch_cg_and_sync_dp", _without_graphs),
            _around(self.runner, "prepare_attn", shared_step.lay_out),
            _around(self.runner.model, "forward", shared_step.forward),
        ):
            output = execute(step, *args, **kwargs)
        missed = len(self.blocks) - shared_step.layers_filled
        require(not missed, f"vLLM ran {missed} layers without their shared rows. Use engine.share_rows=false.")
        return output


class _SharedStep:
    def __init__(self, sharing: RowSharing, plan: SharedRows, counts: dict[str, int]) -> None:
        self.sharing, self.plan, self.counts = sharing, plan, counts
        self.layers_filled = 0

    def _there(self, values: np.ndarray) -> Tensor:
        return to_device(values, self.sharing.ring.device)

    def lay_out(self, prepare_attn: Callable[[Any], Any], batch: Any) -> Any:
        """The runner has put the requests in an order of its own."""
        (table,), slots = prepared = prepare_attn(batch)
        places = {request_id: place for place, request_id in enumerate(self.counts)}
        order = np.array([places[request_id] for request_id in batch.req_ids])
        counts, reused = batch.num_scheduled_tokens, self.plan.reused[order]
        in_window = np.arange(batch.num_tokens) - batch.query_start_loc_np[: batch.num_reqs].repeat(counts)
        planned = np.cumsum([0, *self.counts.values()])[order].repeat(counts) + in_window
        own = np.flatnonzero(in_window >= reused.repeat(counts))

        self.rows, self.last_rows, self.fewer = batch.num_tokens, batch.logits_indices, len(own) < batch.num_tokens
        self.ring_rows, self.own = self._there(self.plan.ring[planned]), self._there(own)
        if self.fewer:
            self.lower_slots = slots[:, self.own]
            self.lower_metadata = self._metadata(batch, table, counts - reused)
        return prepared

    def _metadata(self, batch: Any, table: Tensor, counts: np.ndarray) -> dict[str, Any]:
        """To attention, a request that leaves out its first rows is one that has more of them in the cache."""
        kept = np.flatnonzero(counts)
        there, starts = self._there(kept), np.cumsum([0, *counts[kept].tolist()], dtype=np.int32)
        lengths, runner = batch.seq_lens_cpu_upper_bound.numpy()[kept], self.sharing.runner
        return build_attn_metadata(
            attn_groups=runner.attn_groups,
            kv_cache_config=runner.kv_cache_config,
            num_reqs=len(kept),
            num_tokens=int(starts[-1]),
            query_start_loc_gpu=self._there(starts),
            query_start_loc_cpu=torch.from_numpy(starts),
            max_query_len=int(counts.max()),
            seq_lens=batch.seq_lens[there],
            seq_lens_cpu_upper_bound=torch.from_numpy(lengths),
            max_seq_len=int(lengths.max()),
            block_tables=[table[there]],
            slot_mappings=self.lower_slots,
        )

    def forward(self, forward: Callable[..., Any], **inputs: Any) -> Any:
        context, plan, blocks = get_forward_context(), self.plan, self.sharing.blocks
        context.skip_compiled = True
        lower_copy, upper_copy = self._places(plan.lower_copy), self._places(plan.upper_copy)
        self.hooked = self.sharing.hooked()
        with ExitStack() as changes:
            for layer, (block, attention) in enumerate(zip(blocks, self.sharing.attentions, strict=True)):
                lower = layer <= plan.boundary
                fill = partial(self._fill, lower_copy if lower else upper_copy)
                changes.enter_context(_around(attention.impl, "do_kv_cache_update", fill))
                if lower and self.fewer:
                    name = attention.layer_name
                    context.attn_metadata[name] = self.lower_metadata[name]  # type: ignore[call-overload,index]
                    context.slot_mapping[name] = self.lower_slots[0]  # type: ignore[call-overload]
                    changes.enter_context(_around(block, "forward", partial(self._lower_block, layer)))
                if layer == plan.boundary:
                    changes.enter_context(_around(block, "forward", self._boundary_block))
            if not plan.whole_last_block and len(self.last_rows) < self.rows:
                for module in (blocks[-1].self_attn.o_proj, blocks[-1].mlp):
                    changes.enter_context(_around(module, "forward", self._on_last_rows))
            return forward(**inputs)

    def _places(self, copy: Copy) -> tuple[Tensor, ...]:
        """The block and the place in it, of the sources and then of the targets."""
        places = np.stack([*divmod(copy.sources, BLOCK), *divmod(copy.targets, BLOCK)])
        return self._there(places).unbind() if places.size else ()

    def _fill(self, places: tuple[Tensor, ...], write: Callable[..., None], *arguments: Any) -> None:
        write(*arguments)
        if places:
            cache = arguments[3]  # [blocks, KV heads, block size, key and value]
            cache[places[2], :, places[3]] = cache[places[0], :, places[1]]
        self.layers_filled += 1

    def _lower_block(self, layer: int, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        output = forward(*self._own_rows(args), **{name: self._own_rows(value) for name, value in kwargs.items()})
        return self._spread(output, self.own) if layer in self.hooked and layer < self.plan.boundary else output

    def _own_rows(self, value: Any) -> Any:
        """Of any argument that still has all rows. Positions have them last, and streams and rotations next to last."""
        if isinstance(value, tuple):
            return tuple(map(self._own_rows, value))
        if not isinstance(value, Tensor):
            return value
        dimension = -2 if value.is_floating_point() else -1
        return value.index_select(dimension, self.own) if value.shape[dimension] == self.rows else value

    def _spread(self, value: Any, rows: Tensor) -> Any:
        """Puts rows back in their places in the batch. Nothing reads the others."""
        if isinstance(value, tuple):
            return tuple(self._spread(part, rows) for part in value)
        if value is None:
            return None
        return value.new_zeros(*value.shape[:-2], self.rows, value.shape[-1]).index_copy_(-2, rows, value)

    def _boundary_block(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        output, ring = forward(*args, **kwargs), self.sharing.ring
        stream = stream_of(output)
        ring.index_copy_(0, self.ring_rows[self.own], stream.reshape(-1, ring.shape[1]))
        if not self.fewer:
            return output
        stream = ring.index_select(0, self.ring_rows).view(*stream.shape[:-2], self.rows, -1)
        return (torch.zeros_like(stream), stream) if isinstance(output, tuple) else stream

    def _on_last_rows(self, forward: Callable[[Tensor], Any], inputs: Tensor) -> Any:
        return self._spread(forward(inputs.index_select(-2, self.last_rows)), self.last_rows)


def _without_graphs(dispatch: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return dispatch(*args, **kwargs | {"need_eager": True})


@contextmanager
def _around(owner: nn.Module | Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Within the block, `wrapper` is called in place of the function, which it is given first.

    This runs a hundred times a step, where `mock.patch` would take milliseconds.
    """
    attributes = vars(owner)
    before = attributes.get(name)
    attributes[name] = partial(wrapper, getattr(owner, name))
    try:
        yield
    finally:
        if before is None:
            del attributes[name]
        else:
            attributes[name] = before
