"""A fault in a model's `config.json` or in an adapter's files is refused with the file's name and the cause."""

import re
import shutil
from dataclasses import fields

import pytest
from edited_models import ABSENT, edit_json, model_copy
from peft import LoraConfig
from probes import KIT

from pain_cluster.errors import Refusal
from pain_cluster.models.adapter import CONFIG, WEIGHTS, Adapter
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource

SHAPE = Shape.read(KIT / "llama" / "model")
SIZES = ["hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "vocab_size"]
NOT_OBJECTS = [b"", b"[]", b"null", b'"llama"', b'{"r": 1,}', "{}".encode("utf-16"), b'{"note": "caf\xe9"}']


@pytest.fixture
def adapter(tmp_path):
    return shutil.copytree(KIT / "llama" / "adapter", tmp_path / "adapter", copy_function=shutil.copyfile)


@pytest.mark.parametrize("key", [*SIZES, "max_position_embeddings", "model_type"])
def test_a_size_must_be_a_whole_number_above_zero(tmp_path, key):
    folder = model_copy(tmp_path)
    for value in (ABSENT, None, 0, -4, 4.5, True, [4], *(["4"] if key != "model_type" else [])):
        edit_json(folder / "config.json", **{key: value})
        with pytest.raises(Refusal, match=f"config.json can't be used: {key} (is|must be)"):
            Shape.read(folder)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("tie_word_embeddings", "false"), ("head_dim", "32"), ("num_key_value_heads", 0), ("rope_theta", "1e4")],
        *[("rope_scaling", "yarn"), ("rope_parameters", {"rope_theta": None}), ("quantization_config", 4)],
        *[("rms_norm_eps", None), ("eos_token_id", "8"), ("hidden_act", "selu2"), ("rope_type", "stretched")],
    ],
)
def test_any_other_key_that_would_stop_transformers_is_named(tmp_path, key, value):
    change = {"rope_parameters": {key: value}} if key == "rope_type" else {key: value}
    with pytest.raises(Refusal, match=f"config.json.*{key}"):
        ModelSource.find(str(model_copy(tmp_path, **change)))


def test_another_family_is_told_so_whatever_its_keys(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2", "n_embd": 768}')
    with pytest.raises(Refusal, match=r"steering supports .* not gpt2"):
        Shape.read(tmp_path)


@pytest.mark.parametrize("content", NOT_OBJECTS)
def test_a_file_that_holds_no_json_object(adapter, content):
    for name, read in (("config.json", Shape.read), (CONFIG, lambda folder: Adapter.read(folder, SHAPE))):
        (adapter / name).write_bytes(content)
        with pytest.raises(Refusal, match=re.escape(str(adapter / name))):
            read(adapter)


def test_a_byte_order_mark_is_refused_in_a_model_and_dropped_from_an_adapter(tmp_path, adapter):
    model, plain = model_copy(tmp_path), Adapter.read(adapter, SHAPE)
    for file in (model / "config.json", adapter / CONFIG):
        file.write_text(file.read_text(), "utf-8-sig")
    with pytest.raises(Refusal, match=r"config\.json starts with a byte-order mark"):
        Shape.read(model)
    assert Adapter.read(adapter, SHAPE) == plain


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((key, value) for key in ("r", "lora_alpha", "peft_type") for value in (ABSENT, None, "8", [8])),
        *[("use_rslora", "false"), ("lora_dropout", 2), ("lora_dropout", None), ("bias", None), ("eva_config", 3)],
        *[("target_modules", [1]), ("layers_to_transform", "0"), ("init_lora_weights", None), ("rank_pattern", None)],
    ],
)
def test_an_adapters_option_of_the_wrong_type(adapter, key, value):
    edit_json(adapter / CONFIG, **{key: value})
    with pytest.raises(Refusal, match=rf"^model.adapter: \S+/{CONFIG} .*\b{key}\b"):
        Adapter.read(adapter, SHAPE)


def test_only_a_key_that_peft_doesnt_know_may_be_a_note(adapter):
    original, notes = (adapter / CONFIG).read_bytes(), []
    for key in [*(field.name for field in fields(LoraConfig)), "trained_by"]:
        (adapter / CONFIG).write_bytes(original)
        edit_json(adapter / CONFIG, **{key: "Ada"})
        try:
            Adapter.read(adapter, SHAPE)
        except Refusal as refusal:
            notes += [key] * str(refusal).endswith("If it is only a note, remove the key.")
    assert notes == ["trained_by"]


@pytest.mark.parametrize("name", [CONFIG, WEIGHTS])
def test_an_adapters_file_that_is_cut_a_dangling_link_or_a_folder(adapter, name):
    def assert_refused(words):
        with pytest.raises(Refusal, match=f"^model.adapter: .*{name}.* {words}"):
            Adapter.read(adapter, SHAPE)

    file = adapter / name
    file.write_bytes(file.read_bytes()[:-2])
    assert_refused("(cut short|.Invalid JSON)")
    file.unlink()
    file.symlink_to("gone")
    assert_refused("is a link to gone")
    file.unlink()
    file.mkdir()
    assert_refused("Is a directory")
