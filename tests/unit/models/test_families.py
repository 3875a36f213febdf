"""Each family's record agrees with the architecture that transformers builds, and with PEFT."""

import json

import pytest
import torch
from peft import LoraConfig, get_peft_model
from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as PEFT_TARGETS
from transformers import AutoModelForCausalLM

from pain_cluster.errors import Refusal
from pain_cluster.models.config_json import read_config
from pain_cluster.models.families import FAMILIES
from pain_cluster.models.shape import Shape
from pain_cluster.models.tensors import needed_tensors
from pain_cluster.models.transformers_config import transformers_config
from pain_cluster.models.weights import blocks_of

# No two sizes are equal, so a record that names the wrong one is noticed.
REQUIRED = {"hidden_size": 64, "intermediate_size": 88, "num_hidden_layers": 3, "num_attention_heads": 32}
REQUIRED |= {"vocab_size": 50, "max_position_embeddings": 8192, "pad_token_id": 0}
HEADS = {"num_key_value_heads": 4, "head_dim": 6}
pytestmark = pytest.mark.parametrize("model_type", FAMILIES)


def write_config(folder, model_type, **keys):
    (folder / "config.json").write_text(json.dumps({"model_type": model_type, **REQUIRED, **keys}))
    return folder


def weightless_model(folder):
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(transformers_config(folder))


@pytest.mark.parametrize("keys", [{}, HEADS, HEADS | {"attention_bias": True}, HEADS | {"mlp_bias": True}], ids=str)
def test_its_blocks_projections_and_tensors(tmp_path, model_type, keys):
    model = weightless_model(write_config(tmp_path, model_type, **keys))
    shape, tensors = Shape.read(tmp_path), model.state_dict()
    linear = {name: module.weight for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    head = linear.pop("lm_head")
    assert type(model).__name__ == shape.family.architecture
    assert blocks_of(model) == list(map(model.get_submodule, shape.blocks)) == list(model.get_decoder().layers)
    assert shape.projections == {name: weight.shape for name, weight in linear.items()}
    assert needed_tensors(read_config(tmp_path), shape) == {name: list(tensors[name].shape) for name in tensors}
    assert shape.tied == (head is model.get_input_embeddings().weight)
    assert shape.parameters == sum(weight.numel() for weight in model.parameters() if weight.dim() == 2)
    assert all(name.startswith(shape.family.vllm_tensors) for name, _ in model.named_parameters())


def test_its_defaults_soft_cap_and_norms(tmp_path, model_type):
    family, model = FAMILIES[model_type], weightless_model(write_config(tmp_path, model_type))
    for config in (model.config, read_config(tmp_path)):
        # Transformers keeps Gemma 3's pattern under another name.
        found = {key: getattr(config, key, None) or getattr(config, f"_{key}") for key in family.sizes}
        assert found == {key: REQUIRED.get(key, size) for key, size in family.sizes.items()}
    assert hasattr(model.config, family.activation_key)
    assert family.soft_capped == bool(getattr(model.config, "attn_logit_softcapping", None))
    norm = blocks_of(model)[0].post_attention_layernorm.to_empty(device="cpu")
    torch.nn.init.constant_(norm.weight, 2)
    assert norm(torch.ones(64)).tolist() == pytest.approx([family.norm_offset + 2] * 64, rel=1e-4)


def test_a_size_may_be_null_only_where_transformers_allows_it(tmp_path, model_type):
    family = FAMILIES[model_type]
    for key in family.sizes:
        write_config(tmp_path, model_type, **{key: None})
        if key in family.nullable:
            assert Shape.read(tmp_path) == Shape.of(transformers_config(tmp_path), REQUIRED["max_position_embeddings"])
        else:
            with pytest.raises(Refusal, match=f"{key} is wrong"):
                read_config(tmp_path)


def test_its_lora_modules(tmp_path, model_type):
    family, model = FAMILIES[model_type], weightless_model(write_config(tmp_path, model_type))
    assert list(family.peft_targets) == PEFT_TARGETS.get(model_type, [])
    blocks = blocks_of(model)
    tuned = get_peft_model(model, LoraConfig(target_modules=list(family.lora_targets)))
    assert blocks_of(tuned) == blocks
    adapted = {name for name, module in blocks[0].named_modules() if hasattr(module, "lora_A")}
    assert adapted == ({*family.writing} if model_type == "phi3" else {*family.reading, *family.writing})
