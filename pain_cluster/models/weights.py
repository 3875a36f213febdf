"""A model in plain transformers."""

from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from torch import nn
from transformers import AutoModelForCausalLM

from pain_cluster.engines.attention import transformers_attention
from pain_cluster.errors import Refusal, require
from pain_cluster.models.shape import Shape
from pain_cluster.models.transformers_config import transformers_config


def load_model(weights: str, dtype: str, device: str, adapter: str | None = None) -> Any:
    """Ready for inference, spread over the visible GPUs if there are several. The adapter stays unmerged."""
    config = transformers_config(Path(weights))
    try:
        model, report = AutoModelForCausalLM.from_pretrained(
            weights,
            dtype=getattr(torch, dtype),
            device_map="auto" if device == "cuda" and torch.cuda.device_count() > 1 else device,
            attn_implementation=transformers_attention(Shape.of(config, config.max_position_embeddings)),
            output_loading_info=True,
        )
    except ImportError as error:  # each way to quantize needs a library of its own
        raise Refusal(f"Can't load {weights}: {error}") from error
    require(not report["missing_keys"], f"{weights} lacks the weights {sorted(report['missing_keys'])[:3]}.")
    return with_adapter(model, adapter)


def with_adapter(model: Any, adapter: str | None) -> Any:
    return (PeftModel.from_pretrained(model, adapter) if adapter else model).eval()


def blocks_of(model: Any) -> list[nn.Module]:
    """The decoder blocks. Layer L is the residual stream that leaves block L."""
    return list(model.get_decoder().layers)
