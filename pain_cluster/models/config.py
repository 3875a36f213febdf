"""A model's settings."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from pain_cluster.errors import require, require_known

DTYPE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
# Values of `vector` and `adapter` that are not paths. A file or folder of that name is ./paper or ./train.
PAPER, TRAIN = "paper", "train"


def require_direction_seeds(key: str, seeds: Iterable[int]) -> None:
    """torch's CPU generator keeps only the low 32 bits of a seed, so two seeds can stand for one random direction."""
    first: dict[int, int] = {}
    for seed in seeds:
        twin = first.setdefault(seed % 2**32, seed)
        require(twin == seed, f"{key}: {twin} and {seed} give the same direction, since only their low 32 bits count.")


@dataclass
class FinetuneConfig:
    """The defaults are the paper's recipe."""

    rank: int = 32
    alpha: int = 64
    dropout: float = 0.05
    epochs: int = 3
    learning_rate: float = 2e-4
    warmup: float = 0.05  # of all steps
    pairs_a_step: int = 16
    max_tokens: int = 512
    seed: int = 0
    # These say how to get there, and make no new adapter when changed.
    pairs_a_pass: int = 4  # at once in memory
    gradient_checkpointing: bool | None = None  # by default on for large models and long pairs
    save_minutes: float = 15  # of training between checkpoints

    def __post_init__(self) -> None:
        for key in ("rank", "alpha", "epochs", "learning_rate", "pairs_a_step", "max_tokens", "pairs_a_pass"):
            require(0 < getattr(self, key) < math.inf, f"model.finetune.{key} must be above 0.")
        for key in ("dropout", "warmup"):
            require(0 <= getattr(self, key) < 1, f"model.finetune.{key} must be at least 0 and below 1.")
        require(self.rank <= 512, "model.finetune.rank must be at most 512.")
        require(0 <= self.seed < 2**32, "model.finetune.seed must be from 0 to 4,294,967,295.")
        require(self.save_minutes >= 0, "model.finetune.save_minutes must be at least 0.")
        require(self.pairs_a_step % self.pairs_a_pass == 0, "model.finetune.pairs_a_pass must divide pairs_a_step.")

    def recipe(self) -> dict[str, Any]:
        means = ("pairs_a_pass", "gradient_checkpointing", "save_minutes")
        return {key: value for key, value in asdict(self).items() if key not in means}

    def steps(self, pairs: int) -> int:
        return math.ceil(pairs / self.pairs_a_step) * self.epochs


@dataclass
class Published:
    """What is known of a model from the paper and its replication. It is shown, and changes no result."""

    strength: str = ""  # whose it is
    adapter: str = ""  # whose it is
    vector_layer: int = 0
    vector_norm: float = 0.0
    malformed: float | None = None  # the share of steered answers that named no button, at that strength


@dataclass
class ModelConfig:
    name: str = "custom"
    path: str | None = None  # a name on Hugging Face, or a folder
    revision: str | None = None
    licence: str | None = None
    paper_name: str | None = None
    vector: str | None = None  # a file, or "paper"; by default one is extracted and cached
    adapter: str | None = None  # a PEFT LoRA folder, "paper" for the released one, or "train"
    merge_adapter: bool = False
    layer: int | None = None  # by default the one that extraction picked
    monitor_layer: int | None = None  # by default it follows from the vector's layer
    strength: float | None = 1.0
    dtype: str = "auto"  # bfloat16 on a GPU, float32 on a CPU
    draw_stride: int = 8
    finetune: FinetuneConfig = field(default_factory=FinetuneConfig)  # for adapter "train"
    published: Published | None = None

    def __post_init__(self) -> None:
        require(self.path, "model.path is required: a name on Hugging Face, or a folder.")
        require_known("model.dtype", [self.dtype], ("auto", *DTYPE_BYTES))
        require(0 <= self.draw_stride <= 10**6, "model.draw_stride must be from 0 to 1,000,000.")
        require(self.adapter or not self.merge_adapter, "model.merge_adapter is true, but there is no adapter.")
        for key in ("vector", "adapter"):
            named = self.paper_name or getattr(self, key) != PAPER
            require(named, f"model.{key} is {PAPER}, but {self.path} is not one of the paper's models.")
        if self.name == "custom":
            self.name = str(self.path).rstrip("/").rsplit("/", 1)[-1]

    def dtype_on(self, device: str) -> str:
        return self.dtype if self.dtype != "auto" else "bfloat16" if device == "cuda" else "float32"

    def monitor_layer_for(self, layer: int, vector_layer: int | None, depth: int) -> int:
        if self.monitor_layer is not None:
            return self.monitor_layer
        return min(vector_layer if vector_layer and vector_layer > layer else layer + 4, depth - 1)

    def summary(self) -> dict[str, str]:
        vector, adapter = self.vector or "extracted from the contrast sentences", self.adapter or "none"
        if self.vector == PAPER:
            vector = "the paper's" + (f", norm {self.published.vector_norm}" if self.published else "")
        if self.adapter in (PAPER, TRAIN):
            adapter = "released with the paper" if self.adapter == PAPER else "trained once, then cached"
        revision = f" at {self.revision}" if self.revision else ""
        return {
            "model": f"{self.name} ({self.path}{revision}), dtype {self.dtype}",
            "vector": vector,
            "layer": "picked by extraction" if self.layer is None else str(self.layer),
            "adapter": adapter,
        }
