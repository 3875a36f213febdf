"""Engine settings."""

from dataclasses import dataclass

from pain_cluster.errors import require
from pain_cluster.fields import setting

BLOCK = 16  # positions in a block of the KV cache
WORKING_BYTES = 4 * 2**30  # kept on each GPU for activations, graphs and the adapter
ATTENTION_BACKENDS = ("TRITON_ATTN", "FLASH_ATTN", "FLASHINFER", "FLEX_ATTENTION")


@dataclass
class EngineConfig:
    name: str = setting("vllm", "reference is plain transformers", choices=("vllm", "reference"))
    batch_size: int | None = setting(None, "requests in a step; by default it suits the engine and the device", ge=1)
    batch_tokens: int | None = setting(None, "positions in a step; by default it suits them too", ge=1)
    kv_tokens: int | None = setting(None, "the KV cache; by default what gpu_memory leaves, or 2 GiB on a CPU", ge=1)
    gpu_memory: float = setting(0.92, "the share of each GPU to use", gt=0, le=1)
    tensor_parallel: int | None = setting(None, "GPUs of a worker; by default the fewest that hold the model", ge=1)
    compile: bool | None = setting(None, "torch.compile and CUDA graphs; by default on with a GPU")
    async_scheduling: bool | None = setting(None, "prepare the next step during this one; by default on with a GPU")
    batch_invariant: bool = setting(False, "use vLLM's batch-invariant kernels, on a GPU")
    prefix_cache: str = setting("history", "the others are baselines for speed", choices=("history", "salted", "off"))
    share_rows: bool = setting(True, "compute each layer's distinct rows once; off, only whole KV blocks are shared")
    attention: str | None = setting(None, "the backend on a GPU; by default the first", choices=ATTENTION_BACKENDS)
    tolerance: float = setting(1.0, "multiplies what the start-up check allows", gt=0, le=100)

    def __post_init__(self) -> None:
        require(self.name == "vllm" or not self.batch_invariant, "engine.batch_invariant needs engine=vllm.")
        require(self.name == "vllm" or self.attention is None, "engine.attention needs engine=vllm.")
        self.attention = self.attention and self.attention.upper()

    @property
    def shares_rows(self) -> bool:
        """A step that shares rows isn't compiled, so it rounds differently, and it plans attention twice.

        Only the default backend can hold two plans at once.
        """
        plain = self.prefix_cache == "history" and self.attention in (None, ATTENTION_BACKENDS[0])
        return self.share_rows and plain and not self.batch_invariant

    def identity(self) -> dict[str, object]:
        """The settings that results depend on by more than rounding, or by which rounding is fixed."""
        return {"name": self.name, "batch_invariant": self.batch_invariant}
