"""The configurations and chat templates of Mistral, Gemma 3 and OLMo 2, in the forms in which they are published."""

import json
from importlib.metadata import distribution

import pytest
from edited_models import model_copy
from probes import KIT

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.limits import split_fault
from pain_cluster.errors import Refusal
from pain_cluster.models.chat_format import ChatFormat, Message
from pain_cluster.models.config import ModelConfig
from pain_cluster.models.shape import Shape
from pain_cluster.models.transformers_config import transformers_config
from pain_cluster.running.fit import fit


def sizes(width, inner, depth, **keys):
    return {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": depth, **keys}


def gemma3(text):
    text |= {
        "model_type": "gemma3_text",
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
        "sliding_window": 1024,
    }
    return {"model_type": "gemma3", "text_config": text, "vision_config": {"model_type": "siglip_vision_model"}}


MISTRAL = {"model_type": "mistral", "num_attention_heads": 32, "num_key_value_heads": 8}
MISTRAL |= {"max_position_embeddings": 32768}
MISTRAL_7B = MISTRAL | sizes(4096, 14336, 32, vocab_size=32000, sliding_window=4096)
MISTRAL_24B = MISTRAL | sizes(5120, 32768, 40, vocab_size=131072, sliding_window=None, head_dim=128, rope_theta=1e8)
GEMMA_4B = gemma3(sizes(2560, 10240, 34))
GEMMA_27B = gemma3(sizes(5376, 21504, 62, num_attention_heads=32, num_key_value_heads=16, head_dim=128))
OLMO = {"model_type": "olmo2", "vocab_size": 100352, "max_position_embeddings": 4096, "rope_scaling": None}
OLMO_7B = OLMO | sizes(4096, 11008, 32, num_attention_heads=32, num_key_value_heads=32)


def shape_of(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return Shape.read(folder)


@pytest.mark.parametrize(
    ("config", "billions", "context"),
    [
        (MISTRAL_7B, 7.2, 32768),
        (MISTRAL_24B, 23.6, 32768),
        (GEMMA_4B, 3.9, 131072),
        (GEMMA_27B, 27.0, 131072),
        (OLMO_7B, 7.3, 4096),
    ],
)
def test_a_shape_is_that_of_transformers(tmp_path, config, billions, context):
    shape = shape_of(tmp_path, config)
    assert shape == Shape.of(transformers_config(tmp_path), context)
    assert round(shape.parameters / 1e9, 1) == billions


def test_only_the_text_model_counts_towards_the_fit(tmp_path):
    shape_of(tmp_path, GEMMA_27B)
    answer = fit(ModelConfig(path=str(tmp_path)), EngineConfig(), "2xA40")
    assert answer == "yes: 50.3 GiB of weights in bfloat16 on 2 × A40, as 1 worker(s) of 2 GPU(s)"


def test_ranks_may_share_a_kv_head_unless_one_norm_covers_all_keys(tmp_path):
    mistral, olmo = (shape_of(tmp_path, config | {"num_key_value_heads": 8}) for config in (MISTRAL_7B, OLMO_7B))
    assert split_fault(mistral, EngineConfig(), 16) is split_fault(olmo, EngineConfig(), 8) is None
    assert split_fault(olmo, EngineConfig(), 16) == "must divide the 8 key-value heads"


def test_a_mistral_with_kinds_of_layer_is_another_family(tmp_path):
    with pytest.raises(Refusal, match="sets layer_types, so it is a Ministral model"):
        shape_of(tmp_path, MISTRAL_7B | {"layer_types": ["full_attention", "sliding_attention"] * 16})


def test_mistrals_own_tokenizer_file_leaves_the_template_in_use(tmp_path):
    folder, chat = model_copy(tmp_path, model_type="mistral"), [Message("user", "Hello")]
    expected = ChatFormat.load(folder, folder, DONE_AS_USER).prompt(chat)
    (folder / "tekken.json").write_text("{}")
    assert ChatFormat.load(folder, folder, DONE_AS_USER).prompt(chat) == expected


@pytest.mark.parametrize("name", ["gemma3", "mistral", "mistral_v2", "mistral_v3"])
def test_a_template_keeps_every_message_in_order(name):
    chat_format = ChatFormat.load(KIT / "gemma2" / "model", KIT / "gemma2" / "model", DONE_AS_USER)
    template = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
    chat_format.tokenizer.chat_template = template.read_text()
    roles = ["system", *["user", "system", "assistant", "tool"] * 2, "user"]
    chat = [Message(role, f"SAID{number}") for number, role in enumerate(roles)]
    places = [chat_format.render(chat).index(message.content) for message in chat]
    assert places == sorted(places)
    assert chat_format.reach(chat, 4) < chat_format.reach(chat, 8) < len(chat_format.prompt(chat))
