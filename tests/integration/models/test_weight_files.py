"""A model's folder passes only if both libraries would load from it the whole model that its config describes."""

import re
import shutil

import pytest
import torch
from edited_models import ABSENT, INDEX, SHARDS, SINGLE, edit_json, model_copy, sharded
from probes import KIT
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from pain_cluster.errors import Refusal
from pain_cluster.files import content_hash, file_hash
from pain_cluster.models.families import FAMILIES
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource
from pain_cluster.models.weights import load_model

O_PROJ, HEAD, EMBEDDINGS = "model.layers.1.self_attn.o_proj.weight", "lm_head.weight", "model.embed_tokens.weight"
SIZES = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1, "vocab_size": 10, "head_dim": 6}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
OTHER_WEIGHTS = KIT / "qwen2" / "model" / SINGLE


def refused(folder, *words):
    with pytest.raises(Refusal) as raised:
        ModelSource.find(str(folder))
    assert raised.type is Refusal and all(str(word) in str(raised.value) for word in words), raised.value


def assert_accepted(folder):
    """With the revision that runs of the first release recorded."""
    source, files = ModelSource.find(str(folder)), [folder / "config.json", *sorted(folder.glob("*.safetensors"))]
    assert source.revision == content_hash([file_hash(file) for file in files])
    assert source.weights() == folder


def without(name):
    return lambda tensors: {key: tensor for key, tensor in tensors.items() if key != name}


def adding(name, *size, dtype=torch.bfloat16):
    return lambda tensors: tensors | {name: torch.ones(size, dtype=dtype)}


def unprefixed(tensors):
    return {name.removeprefix("model."): tensor for name, tensor in tensors.items()}


@pytest.mark.parametrize("usual", [True, False], ids=["tied", "untied with biases"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_tensor_that_transformers_saves_is_needed_in_its_shape(tmp_path, family, usual):
    options = {"tie_word_embeddings": usual, "attention_bias": not usual, "mlp_bias": not usual}
    AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **SIZES, **options)).save_pretrained(tmp_path)
    assert_accepted(tmp_path)
    tensors = {name: tensor.clone() for name, tensor in load_file(tmp_path / SINGLE).items()}
    for name, tensor in tensors.items():
        save_file(without(name)(tensors), tmp_path / SINGLE)
        refused(tmp_path, f"lacks the tensor {name},")
        save_file(tensors | {name: tensor[1:]}, tmp_path / SINGLE)
        refused(tmp_path, name, list(tensor.shape))


@pytest.mark.parametrize(
    "change",
    [dict, unprefixed, adding(HEAD, 768, 64), adding("model.layers.0.self_attn.rotary_emb.inv_freq", 16)],
    ids=["as saved", "no prefix", "a head though tied", "a rotary table"],
)
@pytest.mark.parametrize("store", [lambda folder: folder, sharded], ids=["one file", "shards"])
def test_what_transformers_loads_whole_is_accepted(tmp_path, change, store):
    folder = store(model_copy(tmp_path, change=change))
    assert_accepted(folder)
    assert not AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)[1]["missing_keys"]


@pytest.mark.parametrize(
    ("change", "config", "words"),
    [
        (without(O_PROJ), {}, f"lacks the tensor {O_PROJ}"),
        (lambda tensors: unprefixed(without(O_PROJ)(tensors)), {}, f"lacks the tensor {O_PROJ}"),
        (lambda tensors: without(EMBEDDINGS)(tensors | {HEAD: tensors[EMBEDDINGS]}), {}, EMBEDDINGS),
        (dict, {"tie_word_embeddings": False}, f"lacks the tensor {HEAD}"),
        (dict, {"num_hidden_layers": 5}, "lacks the tensor model.layers.4."),
        (dict, {"num_hidden_layers": 3}, "has the tensor model.layers.3."),
        (adding("model.layers.0.mlp.up_proj.bias", 128), {}, "up_proj.bias, for which config.json has no place"),
        (adding(HEAD, 700, 64), {}, f"{HEAD} with the shape [700, 64]"),
        (adding(O_PROJ, 64, 64, dtype=torch.int8), {}, f"{O_PROJ} as I8"),
        (adding("norm.weight", 64), {}, "model.norm.weight is stored twice"),
    ],
)
@pytest.mark.parametrize("store", [lambda folder: folder, sharded], ids=["one file", "shards"])
def test_tensors_that_are_not_the_configs_are_refused(tmp_path, change, config, words, store):
    refused(store(model_copy(tmp_path, change=change, **config)), words)


def test_a_quantized_model_needs_its_packed_matrices_and_its_norms(tmp_path):
    def packed(tensors):
        return {
            re.sub(r"_proj\.weight", "_proj.qweight", name): tensor[:8].int() if "_proj.weight" in name else tensor
            for name, tensor in tensors.items()
        }

    folder = model_copy(tmp_path, "qwen2", packed, quantization_config={"quant_method": "gptq", "bits": 4})
    assert_accepted(folder)
    with pytest.raises(Refusal, match=r"^Can't load .*(?i:gptq)"):  # its library is not among our dependencies
        load_model(str(folder), "float32", "cpu")
    tensors = packed(load_file(OTHER_WEIGHTS))
    for name in (
        "model.layers.2.self_attn.q_proj.qweight",
        "model.layers.2.self_attn.q_proj.bias",
        "model.norm.weight",
    ):
        save_file(without(name)(tensors), folder / SINGLE)
        refused(folder, f"lacks the tensor {name.replace('qweight', 'weight')}")


@pytest.mark.parametrize("name", ["zz_backup", "consolidated", "adapter_model", "model-00001-of-00009"])
def test_a_spare_file_is_refused_unless_an_index_leaves_it_out(tmp_path, name):
    folder = model_copy(tmp_path)
    spare = shutil.copyfile(OTHER_WEIGHTS, folder / f"{name}.safetensors")
    refused(folder, spare, "spare")
    assert_accepted(sharded(folder))
    save_file({HEAD: torch.ones(768, 64)}, spare)
    refused(folder, spare, HEAD)


def test_a_hidden_file_is_loaded_by_neither_library(tmp_path):
    folder = model_copy(tmp_path, change=adding(HEAD, 768, 64), tie_word_embeddings=False)
    (folder / f"._{SINGLE}").write_bytes(b"\0\5\26\7 as macOS leaves it")
    assert_accepted(folder)


def cut(file):
    file.write_bytes(file.read_bytes()[:-2])


def dangle(file):
    file.unlink(missing_ok=True)
    file.symlink_to("../blobs/gone")


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        (SHARDS[1], cut, "cut short"),
        (SHARDS[1], lambda file: file.write_bytes(b""), "cut short"),
        (SHARDS[1], lambda file: file.write_text("version https://git-lfs.github.com/spec/v1\n"), "not safetensors"),
        (SHARDS[1], lambda file: file.unlink(), "lists"),
        (SHARDS[1], lambda file: shutil.copyfile(file.with_name(SHARDS[0]), file), "stored twice"),
        *((name, dangle, "../blobs/gone") for name in (SHARDS[1], INDEX, "config.json", "old.safetensors")),
        (SINGLE, lambda file: shutil.copyfile(OTHER_WEIGHTS, file), "two sets of weights"),
        ("adapter_config.json", lambda file: file.write_text("{}"), "model.adapter"),
        ("config.json", lambda file: edit_json(file, transformers_weights="old.safetensors"), "transformers_weights"),
        (INDEX, lambda file: file.unlink(), "has no"),
        (INDEX, cut, "Invalid JSON"),
        (INDEX, lambda file: file.write_text("[]"), "should be an object"),
        (INDEX, lambda file: file.write_text(file.read_text(), "utf-8-sig"), "byte-order mark"),
        (INDEX, lambda file: edit_json(file, metadata=ABSENT), "metadata is missing"),
        (INDEX, lambda file: edit_json(file, weight_map={"a": f"../model/{SHARDS[0]}"}), "../model"),
        *(
            (INDEX, lambda file, value=value: edit_json(file, weight_map=value), "weight_map")
            for value in (ABSENT, None, [], {"a": 1})
        ),
    ],
)
def test_a_file_that_is_damaged_or_out_of_place_is_named_at_launch_and_on_a_node(tmp_path, name, damage, words):
    folder = sharded(model_copy(tmp_path))
    source = ModelSource.find(str(folder))
    damage(folder / name)
    refused(folder, name, words)
    with pytest.raises(Refusal, match=re.escape(name)) as raised:
        source.weights()
    assert raised.type.__name__ == "NodeFault"


def test_the_only_weights_file_needs_the_name_that_transformers_looks_for(tmp_path):
    folder = model_copy(tmp_path)
    (folder / SINGLE).rename(folder / "mine.safetensors")
    refused(folder, f"has no {SINGLE}", "mine.safetensors")


def test_a_download_is_checked_too(tmp_path, monkeypatch):
    folder, source = model_copy(tmp_path, change=without(O_PROJ)), ModelSource("lab/tiny", "c0" * 20, is_folder=False)
    monkeypatch.setattr("pain_cluster.models.source.download", lambda *_: folder)
    with pytest.raises(Refusal, match=O_PROJ) as raised:
        source.weights()
    assert raised.type is Refusal
    cut(folder / SINGLE)
    with pytest.raises(Refusal, match="cut short") as raised:
        source.weights()
    assert raised.type.__name__ == "NodeFault"


@pytest.mark.parametrize(
    ("family", "change", "config", "words"),
    [
        ("gemma2", unprefixed, {}, "embed_tokens.weight"),
        ("gemma2", adding(HEAD, 768, 64), {}, HEAD),
        ("llama", adding("v_head.summary.weight", 1, 64), {}, "v_head.summary.weight"),
        ("llama", dict, {"model_type": "qwen3", "attention_bias": True}, "attention_bias"),
        ("llama", dict, {"model_type": "mistral", "mlp_bias": True}, "mlp_bias"),
    ],
)
def test_what_only_transformers_loads_rightly_is_kept_from_vllm(tmp_path, family, change, config, words):
    from pain_cluster.models.tensors import check_for_vllm

    check_for_vllm(KIT / family / "model")
    with pytest.raises(Refusal, match=f"{words}.*engine=reference"):
        check_for_vllm(model_copy(tmp_path, family, change, **config))


def test_sizes_that_a_config_leaves_out_are_those_of_transformers(tmp_path):
    for family in FAMILIES:
        left_out = dict.fromkeys(["num_key_value_heads", "head_dim", "tie_word_embeddings"], ABSENT)
        folder = model_copy(tmp_path / family, model_type=family, **left_out)
        shape, config = Shape.read(folder), AutoConfig.from_pretrained(folder)
        theirs = config.num_key_value_heads, getattr(config, "head_dim", 32), config.tie_word_embeddings
        assert (shape.kv_heads, shape.head_size, shape.tied) == theirs
