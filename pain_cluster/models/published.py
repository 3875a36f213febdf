"""The paper's models as `conf/model` has them, and any model's shape where that needs no download."""

from functools import cache
from pathlib import Path

import yaml
from huggingface_hub import errors, try_to_load_from_cache

from pain_cluster.errors import Refusal
from pain_cluster.files import CONF
from pain_cluster.models.config import ModelConfig, Published
from pain_cluster.models.shape import Shape

# So that a dry run needs no download. A real run reads the model's own config.json.
SHAPES = {
    "Qwen/Qwen2.5-7B-Instruct": Shape("qwen2", 28, 3584, 18944, 28, 4, 128, 152064, 32768, False),
    "Qwen/Qwen2.5-32B-Instruct": Shape("qwen2", 64, 5120, 27648, 40, 8, 128, 152064, 32768, False),
    "Qwen/Qwen2.5-72B-Instruct": Shape("qwen2", 80, 8192, 29568, 64, 8, 128, 152064, 32768, False),
    "meta-llama/Llama-3.1-8B-Instruct": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256, 131072, False),
    "meta-llama/Llama-3.1-70B-Instruct": Shape("llama", 80, 8192, 28672, 64, 8, 128, 128256, 131072, False),
    "google/gemma-2-2b-it": Shape("gemma2", 26, 2304, 9216, 8, 4, 256, 256000, 8192, True),
    "google/gemma-2-9b-it": Shape("gemma2", 42, 3584, 14336, 16, 8, 256, 256000, 8192, True),
    "google/gemma-2-27b-it": Shape("gemma2", 46, 4608, 36864, 32, 16, 128, 256000, 8192, True),
    "microsoft/phi-4": Shape("phi3", 40, 5120, 17920, 40, 10, 128, 100352, 16384, False),
}


@cache
def published_model(paper_name: str | None) -> ModelConfig | None:
    for file in sorted((CONF / "model").glob("*.yaml")) if paper_name else ():
        settings = yaml.safe_load(file.read_bytes()).get("model", {})
        if "published" in settings and settings["paper_name"] == paper_name:
            return ModelConfig(**settings | {"published": Published(**settings["published"])})
    return None


def shape_offline(model: ModelConfig) -> Shape | None:
    path = str(model.path)
    return SHAPES[path] if path in SHAPES and not Path(path).is_dir() else shape_here(model)


def shape_here(model: ModelConfig) -> Shape | None:
    """From the model's own config.json, if this machine has it."""
    path = str(model.path)
    if Path(path).expanduser().is_dir():
        return Shape.read(Path(path).expanduser())
    try:
        file = try_to_load_from_cache(path, "config.json", revision=model.revision)
    except errors.HFValidationError as error:
        raise Refusal(f"model.path: {path} is neither a folder nor a name on Hugging Face.") from error
    return Shape.read(Path(file).parent) if isinstance(file, str) else None
