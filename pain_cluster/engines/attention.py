"""Which attention backend an engine uses. It imports no vLLM, so that a dry run can name it."""

from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import require
from pain_cluster.models.families import require_dtype
from pain_cluster.models.shape import Shape

# Left to itself, vLLM takes FlashInfer on a B200. This one needs no CUDA toolkit, and keeps soft caps and windows.
DEFAULT = "TRITON_ATTN"
ON_CPU = "CPU_ATTN"
# FlashInfer's TRT-LLM kernels, which it picks for itself on a B200, are never given the cap, and nothing says so.
_WITHOUT_SOFT_CAP = ("FLASHINFER", "FLEX_ATTENTION")
_WITHOUT_FLOAT32 = ("FLASHINFER", "FLASH_ATTN")


def backend_for(engine: EngineConfig, device: str, shape: Shape | None, dtype: str) -> str:
    """Gives the library's own name for the backend, and refuses one that would drop what the model needs."""
    if shape:
        require_dtype(shape.family, dtype)
    if engine.name == "reference":
        return shape.family.transformers_attention if shape else "sdpa, or eager for a model with a soft cap"
    if device == "cpu":
        require(engine.attention is None, f"engine.attention={engine.attention} needs a GPU. Leave it out on a CPU.")
        return ON_CPU
    backend = engine.attention or DEFAULT
    instead = f"Leave it out to use {DEFAULT}."
    require(
        not (shape and shape.family.soft_capped and backend in _WITHOUT_SOFT_CAP),
        f"engine.attention={backend} would drop the soft cap on this model's attention scores. {instead}",
    )
    require(
        dtype != "float32" or backend not in _WITHOUT_FLOAT32,
        f"engine.attention={backend} can't run in float32. {instead}",
    )
    return backend
