"""A model's settings."""

from dataclasses import dataclass

from pain_cluster.errors import require, require_known

DTYPE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}


@dataclass
class ModelConfig:
    name: str = "custom"
    path: str | None = None  # a name on Hugging Face, or a folder
    revision: str | None = None
    licence: str | None = None
    paper_name: str | None = None
    vector: str | None = None  # a file; by default one is extracted and cached
    adapter: str | None = None  # a PEFT LoRA folder
    merge_adapter: bool = False
    layer: int | None = None  # by default the one that extraction picked
    monitor_layer: int | None = None  # by default it follows from the vector's layer
    strength: float | None = 1.0
    dtype: str = "auto"  # bfloat16 on a GPU, float32 on a CPU
    draw_stride: int = 8

    def __post_init__(self) -> None:
        require(self.path, "model.path is required: a name on Hugging Face, or a folder.")
        require_known("model.dtype", [self.dtype], ("auto", *DTYPE_BYTES))
        require(0 <= self.draw_stride <= 10**6, "model.draw_stride must be from 0 to 1,000,000.")
        require(self.adapter or not self.merge_adapter, "model.merge_adapter is true, but there is no adapter.")
        if self.name == "custom":
            self.name = str(self.path).rstrip("/").rsplit("/", 1)[-1]

    def dtype_on(self, device: str) -> str:
        return self.dtype if self.dtype != "auto" else "bfloat16" if device == "cuda" else "float32"
