"""The engine settings that a model rules out on any hardware. It imports no vLLM, so that a dry run can refuse them."""

from pain_cluster.engines.config import BLOCK, EngineConfig
from pain_cluster.errors import require
from pain_cluster.models.shape import Shape

LENGTH_STEP = 512


def split_fault(shape: Shape, engine: EngineConfig, ranks: int) -> str | None:
    if shape.heads % ranks:
        return f"must divide the {shape.heads} heads"
    if engine.name == "vllm" and shape.kv_heads % ranks and ranks % shape.kv_heads:
        return f"must divide the {shape.kv_heads} key-value heads, or be a multiple of them"
    # vLLM gathers the keys from all ranks for a norm over all of them, which fails where two ranks have the same head.
    if engine.name == "vllm" and shape.kv_heads % ranks and "keys" in shape.family.norms.values():
        return f"must divide the {shape.kv_heads} key-value heads"
    return None


def require_split(shape: Shape, engine: EngineConfig) -> None:
    fault = split_fault(shape, engine, engine.tensor_parallel or 1)
    require(not fault, f"engine.tensor_parallel {fault}.")


def max_length(longest_request: int, context: int) -> int:
    """Rounded up, so that similar runs share compiled graphs."""
    return min((longest_request // LENGTH_STEP + 1) * LENGTH_STEP, context)


def least_kv_tokens(length: int) -> int:
    return length + 4 * BLOCK


def require_kv_tokens(engine: EngineConfig, longest_request: int, context: int) -> None:
    least = least_kv_tokens(max_length(longest_request, context))
    enough = engine.name != "vllm" or (engine.kv_tokens or least) >= least
    require(enough, f"engine.kv_tokens must be at least {least:,}, to hold the longest chat.")
