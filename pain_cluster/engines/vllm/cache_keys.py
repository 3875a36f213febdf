"""Keys KV blocks by steering as well as tokens.

A block's hash covers the hash of the block before it, so adding each block's own steering keys it by the whole
history. Two requests then share exactly the blocks before their steering first differs.
"""

from typing import Any

from vllm.v1.core import kv_cache_utils

from pain_cluster.engines.vllm.request_settings import settings_in

_stock_keys = kv_cache_utils.generate_block_hash_extra_keys


def _keys(request: Any, start: int, end: int, media_index: int) -> tuple[tuple[Any, ...] | None, int]:
    keys, media_index = _stock_keys(request, start, end, media_index)
    asked = settings_in(request.sampling_params).request
    steering = [
        ("steering", max(span.start, start), min(span.end, end), span.direction, span.strength)
        for span in asked.spans
        if span.start < end and start < span.end
    ]
    steering += [
        ("intervention", max(one.start, start), min(one.end, end), one.operation, one.number)
        for one in asked.interventions
        if max(one.start, start) < min(one.end, end)
    ]
    adapter = [] if asked.adapter else [("adapter", False)]
    return (*(keys or ()), *steering, *adapter) or None, media_index


def install() -> None:
    kv_cache_utils.generate_block_hash_extra_keys = _keys
