"""How large a padded batch of the reference engine may be."""

from collections.abc import Sequence

from pain_cluster.engines.config import WORKING_BYTES
from pain_cluster.engines.request import Request
from pain_cluster.models.config import DTYPE_BYTES
from pain_cluster.models.shape import Shape

# A model is placed so that each GPU keeps this much for working. The logits and the adapter take the room that is
# kept for vLLM's KV cache and the share beyond `engine.gpu_memory`.
BATCH_BYTES = WORKING_BYTES


def positions_for(shape: Shape, dtype: str, length: int) -> int:
    """How many padded positions fit in BATCH_BYTES, in chats of up to `length`."""
    cache = shape.kv_numbers() * DTYPE_BYTES[dtype]
    # One block's activations are alive at a time. An adapter's products and the norms are in float32.
    activations = 20 * shape.inner_width + 32 * shape.width
    # Eager attention, which a soft cap needs, holds every head's scores in several copies. Sdpa holds only a mask.
    attention = 12 * length * (shape.heads if shape.family.soft_capped else 1)
    return BATCH_BYTES // (cache + activations + attention)


def fitting(requests: Sequence[Request], positions: int) -> int:
    """How many of the first requests fit in `positions`, with their padding and replies. The first always does."""
    prompt = reply = 0
    for count, request in enumerate(requests):
        prompt, reply = max(prompt, len(request.tokens)), max(reply, request.max_tokens)
        if count and (count + 1) * (prompt + reply) > positions:
            return count
    return len(requests)
