"""A tiny model of every family, and the same in plain transformers with none of our code."""

import shutil

import torch
from probes import KIT
from transformers import AutoConfig, AutoModelForCausalLM

WINDOW = 24  # shorter than most prompts, and no multiple of a KV block
_SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4, "vocab_size": 768}
_SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 4096}
_SIZES |= {"initializer_range": 0.08, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
# As the published models have it: local and global layers rotate differently, and only the global ones are scaled.
_GEMMA3 = _SIZES | {"head_dim": 32, "query_pre_attn_scalar": 20, "sliding_window": WINDOW, "sliding_window_pattern": 2}
_GEMMA3 |= {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}
_VISION = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION |= {"image_size": 28, "patch_size": 14, "vision_use_head": False}
_CONFIGS = {  # by model_type
    "qwen3": _SIZES | {"head_dim": 32},
    "mistral": _SIZES | {"sliding_window": WINDOW},
    "gemma3_text": _GEMMA3,
    "gemma3": {"text_config": _GEMMA3, "vision_config": _VISION, "mm_tokens_per_image": 4},
    "olmo2": _SIZES,
}
CONFORMANCE_CASES = ["llama", "qwen2", "gemma2", "phi3"]
FAMILY_CASES = [*CONFORMANCE_CASES, *_CONFIGS]


def tiny_model(name, parent_folder):
    """A model folder of width 64, with 4 layers and 768 tokens. The conformance models' folders are not copies."""
    if name in CONFORMANCE_CASES:
        return KIT / name / "model"
    folder = parent_folder / name
    if not folder.exists():
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(0)
            model = AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **_CONFIGS[name]), dtype=torch.float32)
            for key, weight in model.named_parameters():
                if "norm" in key:  # They start out all alike, which would hide a norm in the wrong place.
                    weight += 0.2 * torch.randn_like(weight)
        model.save_pretrained(folder)
        for file in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
            shutil.copyfile(KIT / "gemma2" / "model" / file, folder / file)
    return folder


def plain_model(folder):
    """The model in float32, and its decoder blocks. A multimodal one is loaded whole."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    return model.eval(), list(model.get_decoder().layers)
