"""A model's settings."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pain_cluster.errors import require
from pain_cluster.fields import Use, setting

DTYPE_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
# Values of `vector` and `adapter` that are not paths. A file or folder of that name is ./paper or ./train.
PAPER, TRAIN = "paper", "train"
_LARGE_MODEL, _LARGE_PASS = 20e9, 1024  # parameters, and tokens


def dtype_on(dtype: str, device: str) -> str:
    return dtype if dtype != "auto" else "bfloat16" if device == "cuda" else "float32"


def require_direction_seeds(key: str, seeds: Iterable[int]) -> None:
    """torch's CPU generator keeps only the low 32 bits of a seed, so two seeds can stand for one random direction."""
    first: dict[int, int] = {}
    for seed in seeds:
        twin = first.setdefault(seed % 2**32, seed)
        require(twin == seed, f"{key}: {twin} and {seed} give the same direction, since only their low 32 bits count.")


def without_unset_additions(model: Mapping[str, Any]) -> dict[str, Any]:
    """A model's settings, less those that the first release lacked and that aren't in use. Folders are named by it."""
    return {key: value for key, value in model.items() if key != "entry" or value is not None}


@dataclass
class FinetuneConfig:
    """The defaults are the paper's recipe."""

    rank: int = setting(32, "the adapter's rank", gt=0, le=512)
    alpha: int = setting(64, "the adapter's output is scaled by alpha / rank", gt=0)
    dropout: float = setting(0.05, "the share of the adapter's input that training drops", ge=0, lt=1)
    epochs: int = setting(3, "passes over the training pairs", gt=0)
    learning_rate: float = setting(2e-4, "the learning rate at its peak", gt=0)
    warmup: float = setting(0.05, "the share of all steps in which the rate rises", ge=0, lt=1)
    pairs_a_step: int = setting(16, "training pairs in a step", gt=0)
    max_tokens: int = setting(512, "the most tokens of a training pair", gt=0)
    seed: int = setting(0, "the seed of training", ge=0, lt=2**32)
    # These say how to get there, and make no new adapter when changed.
    pairs_a_pass: int = setting(4, "training pairs in memory at once", gt=0)
    gradient_checkpointing: bool | None = setting(None, "by default on for large models and long pairs")
    save_minutes: float = setting(15, "minutes of training between checkpoints", ge=0)

    def __post_init__(self) -> None:
        require(self.pairs_a_step % self.pairs_a_pass == 0, "model.finetune.pairs_a_pass must divide pairs_a_step.")

    def recipe(self) -> dict[str, Any]:
        means = ("pairs_a_pass", "gradient_checkpointing", "save_minutes")
        return {key: value for key, value in asdict(self).items() if key not in means}

    def checkpoints(self, parameters: int, pairs: int, longest: int) -> bool:
        """Whether a worker with that many of a step's `pairs`, of up to `longest` tokens, checkpoints its gradients."""
        large = parameters > _LARGE_MODEL or min(self.pairs_a_pass, pairs) * longest > _LARGE_PASS
        return large if self.gradient_checkpointing is None else self.gradient_checkpointing

    def steps(self, pairs: int) -> int:
        return math.ceil(pairs / self.pairs_a_step) * self.epochs


@dataclass
class Published:
    """What is known of a model from the paper and its replication. It is shown, and changes no result."""

    strength: str = setting("", "whose strength the preset has")
    adapter: str = setting("", "whose adapter it has")
    vector_layer: int = setting(0, "the layer of the published vector")
    vector_norm: float = setting(0.0, "the norm of that vector")
    malformed: float | None = setting(None, "the share of steered answers that were malformed at that strength")


@dataclass
class ModelConfig:
    name: str = setting("custom", "the model's name in results and folders")
    path: str | None = setting(None, "a name on Hugging Face, or a folder", path=Use.MODEL)
    revision: str | None = setting(None, "a commit, branch or tag on Hugging Face")
    licence: str | None = setting(None, "the weights' licence, to be shown")
    paper_name: str | None = setting(None, "the paper's name for the model, by which its files are found")
    vector: str | None = setting(None, "a file, or paper; by default one is extracted", path=Use.INPUT, words=[PAPER])
    adapter: str | None = setting(None, "a PEFT LoRA folder, paper, or train", path=Use.INPUT, words=[PAPER, TRAIN])
    merge_adapter: bool = setting(False, "merge the adapter into the weights")
    layer: int | None = setting(None, "the steering layer, from 0")
    monitor_layer: int | None = setting(None, "the layer of the second readout; by default it follows the vector's")
    strength: float | None = setting(1.0, "the default of strength=")
    dtype: str = setting("auto", "auto is bfloat16 on a GPU and float32 on a CPU", choices=("auto", *DTYPE_BYTES))
    draw_stride: int = setting(8, "the least number of random draws that an answer uses up", ge=0, le=10**6)
    finetune: FinetuneConfig = field(default_factory=FinetuneConfig)
    published: Published | None = None
    # Hydra turns a number into text here. It fails on a union of types inside a group.
    entry: str | None = setting(None, "the layer or name of the vector, if its file holds several")

    def __post_init__(self) -> None:
        require(self.path, "model.path is required: a name on Hugging Face, or a folder.")
        require(self.adapter or not self.merge_adapter, "model.merge_adapter is true, but there is no adapter.")
        for key in ("vector", "adapter"):
            named = self.paper_name or getattr(self, key) != PAPER
            require(named, f"model.{key} is {PAPER}, but {self.path} is not one of the paper's models.")
        self.entry = None if self.entry is None else str(self.entry)
        require(self.entry is None or self.vector != PAPER, f"model.entry is for a file, but model.vector is {PAPER}.")
        if self.name == "custom":
            self.name = str(self.path).rstrip("/").rsplit("/", 1)[-1]

    def dtype_on(self, device: str) -> str:
        return dtype_on(self.dtype, device)

    def monitor_layer_for(self, layer: int, vector_layer: int | None, depth: int) -> int:
        if self.monitor_layer is not None:
            return self.monitor_layer
        return min(vector_layer if vector_layer and vector_layer > layer else layer + 4, depth - 1)

    def summary(self) -> dict[str, str]:
        vector, adapter = self.vector or "extracted from the contrast sentences", self.adapter or "none"
        if self.vector == PAPER:
            vector = "the paper's" + (f", norm {self.published.vector_norm}" if self.published else "")
        if self.vector and self.entry is not None:
            vector = f"{vector}, entry {self.entry}"
        if self.adapter in (PAPER, TRAIN):
            adapter = "released with the paper" if self.adapter == PAPER else "trained once, then cached"
        revision = f" at {self.revision}" if self.revision else ""
        return {
            "model": f"{self.name} ({self.path}{revision}), dtype {self.dtype}",
            "vector": vector,
            "layer": str(self.layer)
            if self.layer is not None
            else "the file's"
            if self.vector
            else "picked by extraction",
            "adapter": adapter,
        }
