"""A model in plain transformers."""

import re
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from torch import nn
from transformers import AutoModelForCausalLM

from pain_cluster.errors import refusing, require
from pain_cluster.models.families import FAMILIES, require_dtype
from pain_cluster.models.multimodal import PREFIXES
from pain_cluster.models.transformers_config import transformers_config


def load_model(weights: str, dtype: str, device: str, adapter: str | None = None) -> Any:
    """The model is ready for inference, and spread over the visible GPUs. The adapter stays unmerged."""
    config = transformers_config(Path(weights))
    family = FAMILIES[config.model_type]
    require_dtype(family, dtype)
    with refusing(f"Can't load {weights}", ImportError):  # Each way to quantize needs a library of its own.
        model, report = AutoModelForCausalLM.from_pretrained(
            weights,
            config=config,
            key_mapping={f"^{re.escape(old)}": new for old, new in PREFIXES.items()} if family.wrapper else None,
            dtype=getattr(torch, dtype),
            device_map="auto" if device == "cuda" and torch.cuda.device_count() > 1 else device,
            attn_implementation=family.transformers_attention,
            output_loading_info=True,
        )
    require(not report["missing_keys"], f"{weights} lacks the weights {sorted(report['missing_keys'])[:3]}.")
    return with_adapter(model, adapter)


def with_adapter(model: Any, adapter: str | None) -> Any:
    return (PeftModel.from_pretrained(model, adapter) if adapter else model).eval()


def blocks_of(model: Any) -> list[nn.Module]:
    """The decoder blocks. Layer L is the residual stream that leaves block L."""
    bare = model.get_base_model() if isinstance(model, PeftModel) else model
    return list(bare.get_submodule(FAMILIES[bare.config.model_type].blocks))
