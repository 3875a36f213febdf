"""The families that the conformance kit lacks go through extraction, fine-tuning and the start-up check."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from support import Here
from tiny_models import plain_model, tiny_model

from pain_cluster.engines.config import EngineConfig
from pain_cluster.inputs.materials import Materials, MaterialsConfig
from pain_cluster.models.adapter import WEIGHTS
from pain_cluster.models.config import FinetuneConfig, ModelConfig
from pain_cluster.models.weights import load_model
from pain_cluster.preparation.model import Model

TEXTS = [
    "It aches.",
    "The long walk home, through the rain and past the closed shops, left me sore in both of my feet.",
]
TOKENS = torch.arange(20, 80)[None]


@pytest.fixture(scope="module", params=["mistral", "gemma3", "olmo2"])
def model(request, tmp_path_factory):
    """With an adapter that takes three steps to train."""
    folder, materials = tmp_path_factory.mktemp("family"), Materials(MaterialsConfig())
    materials.pairs = materials.pairs[:2]
    recipe = FinetuneConfig(rank=4, epochs=3, learning_rate=2e-3, pairs_a_step=2, pairs_a_pass=2, dropout=0)
    path = str(tiny_model(request.param, folder))
    config = ModelConfig(path=path, adapter="train", finetune=recipe, layer=1, monitor_layer=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield Model(config, materials, folder / "cache", Here())


@torch.inference_mode()
def test_extraction_reads_what_leaves_each_block(model):
    (plain, blocks), streams = plain_model(model.config.path), []
    for block in blocks:
        block.register_forward_hook(lambda _, __, stream: streams.append(stream[0, -1]))
    for tokens in model.sentence_tokens(TEXTS):
        plain(torch.tensor([tokens]))
    expected = torch.stack(streams).view(len(TEXTS), len(blocks), -1).transpose(0, 1)
    np.testing.assert_allclose(model.activations(TEXTS), expected, atol=1e-4)


def test_a_trained_adapter_works_in_plain_peft_and_merged(model):
    folder = model.finetune.result(model.cache, model.compute)
    losses = json.loads((folder / "training.json").read_bytes())["losses"]
    assert len(losses) == 3 and losses[-1] < losses[0]
    assert len(load_file(folder / WEIGHTS)) == 4 * 7 * 2

    plain = plain_model(model.config.path)[0]
    bare, tuned = plain(TOKENS).logits, PeftModel.from_pretrained(plain, folder)(TOKENS).logits
    assert (tuned - bare).abs().max() > 0.1
    for merge in (False, True):
        setup = replace(model.bare_spec(), merge_adapter=merge).unpack("cpu")
        ours = load_model(setup.weights, "float32", "cpu", setup.adapter)(TOKENS).logits
        torch.testing.assert_close(ours, tuned, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_vllm_passes_the_start_up_check_with_the_adapter(model, dtype):
    adapter = str(model.finetune.result(model.cache, model.compute))
    given = Model(replace(model.config, adapter=adapter, dtype=dtype), model.materials, model.cache, Here())
    spec = replace(given.spec(), longest_request=100, interventions=dtype == "bfloat16")
    with closing(spec.load(EngineConfig(batch_size=16, kv_tokens=4096), "cpu")) as engine:
        assert (engine.setup.dtype, bool(engine.setup.adapter)) == (dtype, True)
