"""An adapter is accepted only if PEFT makes of it what its weights and its scaling alone say."""

import json
import warnings
from dataclasses import fields

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from support import CASES, KIT
from transformers import AutoModelForCausalLM

from pain_cluster.errors import Refusal
from pain_cluster.models.adapter import CONFIG, WEIGHTS, Adapter
from pain_cluster.models.shape import Shape

MODEL, ADAPTER = KIT / "llama" / "model", KIT / "llama" / "adapter"
SHAPE = Shape.read(MODEL)
BLOCK = "base_model.model.model.layers.1"
KEY = f"{BLOCK}.mlp.up_proj.lora_B.weight"


def edited(folder, options=(), change=dict):
    (folder / CONFIG).write_text(json.dumps(json.loads((ADAPTER / CONFIG).read_bytes()) | dict(options)))
    save_file(change(load_file(ADAPTER / WEIGHTS)), folder / WEIGHTS)
    return folder


def without(part):
    return lambda tensors: {key: tensor for key, tensor in tensors.items() if part not in key}


def model():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def assert_peft_adds_just_the_products(folder):
    config, tensors = json.loads((folder / CONFIG).read_bytes()), load_file(folder / WEIGHTS)
    scaling = config["lora_alpha"] / config["r"] ** (0.5 if config["use_rslora"] else 1)
    with warnings.catch_warnings(action="ignore"):
        merged = PeftModel.from_pretrained(model(), folder).merge_and_unload().state_dict()
    for name, weight in model().state_dict().items():
        a, b = (tensors.get(f"base_model.model.{name}".replace(".weight", f".lora_{side}.weight")) for side in "AB")
        torch.testing.assert_close(merged[name], weight if a is None else weight + scaling * b.float() @ a.float())


@pytest.mark.parametrize("family", CASES)
def test_the_published_codes_adapters_are_accepted(family):
    adapter = Adapter.read(KIT / family / "adapter", Shape.read(KIT / family / "model"))
    assert adapter.weights == (KIT / family / "adapter" / WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("options", "change"),
    [
        *(({"init_lora_weights": init}, without("up_proj")) for init in (True, "gaussian", "eva", "mica", "nora")),
        *(({"init_lora_weights": init}, dict) for init in (False, "orthogonal")),
        ({"bias": "all", "fan_in_fan_out": True, "ensure_weight_tying": True, "lora_dropout": 0.5}, dict),
        ({"corda_config": {}, "loftq_config": {"loftq_bits": 4}, "use_rslora": True, "newer_option": None}, dict),
        ({"target_modules": "all-linear", "init_lora_weights": False}, dict),
        ({"target_modules": r".*_proj|lm_head|model\.embed_tokens"}, dict),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_harmless_option_is_accepted(tmp_path, options, change):
    Adapter.read(edited(tmp_path, options, change), SHAPE)
    assert_peft_adds_just_the_products(tmp_path)


@pytest.mark.parametrize(
    "init", ["pissa", "pissa_niter_4", "olora", "OLoRA", "corda", "astra", "loftq", "lora_ga", "yet_to_come"]
)
def test_an_initialization_that_changes_the_base_weights_is_refused(tmp_path, init):
    with pytest.raises(Refusal, match=f"uses init_lora_weights={init},"):
        Adapter.read(edited(tmp_path, {"init_lora_weights": init}), SHAPE)


VARIANTS = [field.name for field in fields(LoraConfig) if field.metadata.get("is_lora_variant")]
OTHERS = ["rank_pattern", "alpha_pattern", "modules_to_save", "lora_bias", "layer_replication", "target_parameters"]
OTHERS += ["trainable_token_indices", "use_qalora", "megatron_config", "yet_to_come"]


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *((option, True) for option in VARIANTS + OTHERS),
        *[("kasa_config", {}), ("task_type", "SEQ_CLS"), ("r", 0), ("r", "32"), ("lora_alpha", None)],
        *[("target_modules", "("), ("exclude_modules", 3), ("layers_pattern", "layers")],
    ],
)
def test_an_option_that_cant_be_applied_is_refused_by_name(tmp_path, option, value):
    with pytest.raises(Refusal, match=rf"^model.adapter: \S+ .*\b{option}\b"):
        Adapter.read(edited(tmp_path, {option: value}), SHAPE)


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": None},
        {"target_modules": ["q_proj", "mlp.up_proj", "proj", "layers.2.mlp.down_proj"]},
        {"target_modules": ["model.layers.0.self_attn.o_proj", "absent"]},
        {"target_modules": r".*\.[13]\.self_attn\.(q|k)_proj|up_proj"},
        {"target_modules": "all-linear", "exclude_modules": ["o_proj", "1.mlp.up_proj"]},
        {"exclude_modules": r".*\.2\..*|k_proj"},
        {"layers_to_transform": 0},
        {"layers_to_transform": [1, 3], "layers_pattern": ["h", "layers"]},
    ],
    ids=str,
)
def test_the_weights_must_be_those_of_the_modules_that_peft_targets(tmp_path, options):
    options = options | {"init_lora_weights": False}
    with pytest.raises(Refusal, match=r"has weights for model\.layers\.\S+_proj, which its target_modules"):
        Adapter.read(edited(tmp_path, options), SHAPE)
    targeted = get_peft_model(model(), LoraConfig.from_pretrained(tmp_path)).base_model.targeted_module_names

    def only(modules):
        return lambda tensors: {key: tensors[key] for key in tensors if any(name in key for name in modules)}

    Adapter.read(edited(tmp_path, options, only(targeted)), SHAPE)
    assert_peft_adds_just_the_products(tmp_path)
    with pytest.raises(Refusal, match="has no weights"):
        Adapter.read(edited(tmp_path, options, only(targeted[1:])), SHAPE)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, without(KEY), "lacks the lora_B of model.layers.1.mlp.up_proj"),
        ({}, without("1.mlp.up_proj.lora_A"), "lacks the lora_A of model.layers.1.mlp.up_proj"),
        ({}, without("lora"), "has no weights"),
        ({"r": 16}, dict, "does not fit this model at r=16"),
        ({}, lambda tensors: tensors | {KEY: tensors[KEY][1:].clone()}, f"{KEY} is"),
        ({}, lambda tensors: tensors | {KEY: tensors[KEY].to(torch.int8)}, "as I8"),
        ({}, lambda tensors: {key[17:]: tensors[key] for key in tensors}, "is not a LoRA weight"),
        ({}, lambda tensors: {key.replace("mlp", "self_attn"): tensors[key] for key in tensors}, "is not a LoRA"),
        ({"target_modules": ".*"}, dict, "which is not a projection"),
        ({"init_lora_weights": "orthogonal"}, without(BLOCK), "would fill at random"),
        ({"init_lora_weights": False, "target_modules": ".*_proj|lm_head"}, dict, "no weights for lm_head"),
        ({"target_modules": "all-linear", "layers_to_transform": [0]}, dict, "needs a list for target_modules"),
        ({"target_modules": ["model.layers.1.mlp.up_proj"], "layers_to_transform": [0]}, dict, "leaves it out"),
    ],
)
def test_weights_that_dont_fit_are_refused(tmp_path, options, change, message):
    with pytest.raises(Refusal, match=message):
        Adapter.read(edited(tmp_path, options, change), SHAPE)
