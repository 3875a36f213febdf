"""Gemma 3's text model, taken out of its multimodal checkpoint, gives the numbers of the whole in transformers."""

import json
import re
import shutil

import pytest
import torch
from edited_models import ABSENT, SINGLE, edit_json
from oracle import Oracle
from peft import LoraConfig, get_peft_model
from probes import MIXED, engine_of, setup_of
from safetensors.torch import load_file, save_file
from tiny_models import plain_model, tiny_model

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.engines.engine import answer_all
from pain_cluster.errors import Refusal
from pain_cluster.models.adapter import CONFIG, WEIGHTS, Adapter
from pain_cluster.models.chat_format import ChatFormat, Message
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource
from pain_cluster.models.weights import load_model

OLD, NEW = "language_model.model.", "model.language_model."
TOKENS = torch.arange(20, 80)[None]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return tiny_model("gemma3", tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="module")
def trained(whole, tmp_path_factory):
    """An adapter on the whole model, with random factors in both of its parts."""
    torch.manual_seed(0)
    targets = rf"{re.escape(NEW)}layers\.[123]\..*_proj|.*vision_tower.*(q_proj|fc1)"
    config, folder = LoraConfig(r=4, lora_alpha=2, target_modules=targets), tmp_path_factory.mktemp("trained")
    config.init_lora_weights = False
    get_peft_model(plain_model(whole)[0], config).save_pretrained(folder)
    return folder


def copy_of(folder, to, file=SINGLE, change=dict):
    to = shutil.copytree(folder, to)
    save_file(change(load_file(folder / file)), to / file, {"format": "pt"})
    return to


def renamed(*pairs):
    def rename(name):
        for old, new in pairs:
            name = name.replace(old, new)
        return name

    return lambda tensors: {rename(name): tensor for name, tensor in tensors.items()}


def without(part):
    return lambda tensors: {name: tensor for name, tensor in tensors.items() if part not in name}


def assert_engine_gives(oracle, setup, name):
    with engine_of(setup, name=name, kv_tokens=1024) as engine:
        for request, reply in zip(MIXED[3:5], answer_all(engine, MIXED[3:5]), strict=True):
            oracle.assert_answers(request, reply)


@pytest.mark.parametrize(
    ("body", "head", "vision"),
    [
        (OLD, "language_model.lm_head.weight", "vision_tower.vision_model."),
        (NEW, "lm_head.weight", "model.vision_tower."),
        ("language_model.", None, "vision_tower."),
        (f"{NEW}model.", None, "model.vision_tower."),
    ],
)
def test_each_layout_that_transformers_loads(whole, tmp_path, body, head, vision):
    def change(tensors):
        heads = {head: tensors[f"{OLD}embed_tokens.weight"].flip(0)} if head else {}
        return renamed((OLD, body), ("vision_tower.", vision))(tensors) | heads

    folder = copy_of(whole, tmp_path / "model", change=change)
    # The whole model's keys decide, whatever those of the text model say.
    text = json.loads((folder / "config.json").read_bytes())["text_config"] | {"final_logit_softcapping": 1.0}
    edit_json(folder / "config.json", tie_word_embeddings=not head, text_config=text)
    assert ModelSource.find(str(folder)).weights() == folder
    ours = load_model(str(folder), "float32", "cpu")
    assert not any("vision" in name for name, _ in ours.named_parameters())
    torch.testing.assert_close(ours(TOKENS).logits, plain_model(folder)[0](TOKENS).logits, atol=1e-4, rtol=0)
    if head:
        setup = setup_of("gemma2", weights=str(folder))
        assert_engine_gives(Oracle(setup), setup, "vllm")


@pytest.mark.parametrize(
    ("change", "config", "words"),
    [
        (without(f"{OLD}layers.2.self_attn.q_norm"), {}, "lacks the tensor model.layers.2.self_attn.q_norm.weight"),
        (lambda tensors: tensors | {f"{NEW}norm.weight": torch.ones(64)}, {}, "model.norm.weight is stored twice"),
        (dict, {"tie_word_embeddings": False}, "lacks the tensor lm_head.weight"),
        (dict, {"text_config": ABSENT}, "text_config is missing"),
        (dict, {"text_config": {"head_dim": "32"}}, "text_config.head_dim is wrong"),
        (dict, {"text_config": {"rope_parameters": {"full_attention": {"rope_type": "wavy"}}}}, "'wavy' is unknown"),
        (dict, {"text_config": {"use_bidirectional_attention": True}}, "so it is an embedding model"),
        (dict, {"quantization_config": {"quant_method": "gptq"}}, "can't be a quantized one"),
    ],
)
def test_a_fault_in_the_text_model_is_named(whole, tmp_path, change, config, words):
    edit_json(copy_of(whole, tmp_path / "model", change=change) / "config.json", **config)
    with pytest.raises(Refusal, match=words):
        ModelSource.find(str(tmp_path / "model"))


def test_a_template_that_only_the_processor_has_and_the_text_models_vocabulary(whole, tmp_path):
    folder, chat = shutil.copytree(whole, tmp_path / "model"), [Message("user", "Hello")]
    template, expected = (folder / "chat_template.jinja").read_text(), ChatFormat.load(whole, whole, DONE_AS_USER)
    (folder / "chat_template.jinja").unlink()
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    assert ChatFormat.load(folder, folder, DONE_AS_USER).prompt(chat) == expected.prompt(chat)
    edit_json(folder / "tokenizer_config.json", chat_template=f"own {template}")
    assert ChatFormat.load(folder, folder, DONE_AS_USER).render(chat) == f"own {expected.render(chat)}"
    edit_json(folder / "config.json", text_config={"vocab_size": 20})
    with pytest.raises(Refusal, match="the model has only 20 tokens"):
        ChatFormat.load(folder, folder, DONE_AS_USER).encode("Hello")


@pytest.mark.parametrize(("body", "vision"), [(NEW, "model.vision_tower."), (OLD, "vision_tower.vision_model.")])
def test_an_adapter_reaches_the_text_model_in_both_engines(whole, trained, tmp_path, caplog, body, vision):
    folder = copy_of(trained, tmp_path / "given", WEIGHTS, renamed((NEW, body), ("model.vision_tower.", vision)))
    targets = json.loads((folder / CONFIG).read_bytes())["target_modules"]
    edit_json(folder / CONFIG, target_modules=targets.replace(re.escape(NEW), re.escape(body)))
    adapter = Adapter.read(folder, Shape.read(whole))
    assert "8 weights for the vision tower" in caplog.text and "All 42 for the text model are used" in caplog.text
    oracle = Oracle(setup_of("gemma2", weights=str(whole), adapter=str(trained)))
    setup = setup_of("gemma2", weights=str(whole), adapter=str(adapter.write(tmp_path / "unpacked")))
    for name in ("vllm", "reference"):
        assert_engine_gives(oracle, setup, name)
    with pytest.raises(AssertionError):
        assert_engine_gives(oracle, setup_of("gemma2", weights=str(whole)), "reference")
    assert Adapter.read(tmp_path / "unpacked", Shape.read(whole)) == adapter


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (without(NEW), {}, "only for the vision tower"),
        (renamed((f"{NEW}layers.2", f"{OLD}layers.2")), {}, rf"{OLD}layers\.2\.\S+ is not a LoRA weight"),
        (renamed((NEW, "model.text_model.")), {}, r"text_model\S+ is not a LoRA weight"),
        (dict, {"target_modules": r"model\.layers\..*_proj"}, rf"has weights for {NEW}\S+, which its target_modules"),
        (without(f"{NEW}layers.2.mlp.up_proj"), {}, f"has no weights for {NEW}layers.2.mlp.up_proj"),
    ],
)
def test_no_factor_of_the_text_model_is_skipped(whole, trained, tmp_path, change, options, words):
    edit_json(copy_of(trained, tmp_path / "given", WEIGHTS, change) / CONFIG, **options)
    with pytest.raises(Refusal, match=words):
        Adapter.read(tmp_path / "given", Shape.read(whole))


def test_float16_is_refused_before_the_weights_load(whole):
    for name in ("vllm", "reference"):
        with pytest.raises(Refusal, match="overflows float16"):
            engine_of(setup_of("gemma2", weights=str(whole), dtype="float16"), name=name)
