"""No request is so long that it changes the rotary factors of itself or of another."""

import pytest
import torch
from edited_models import ABSENT, longrope, model_copy
from oracle import Oracle
from probes import engine_of, probe, setup_of
from support import case_overrides, prepared
from transformers import AutoModelForCausalLM

from pain_cluster.engines.engine import answer_all
from pain_cluster.errors import Refusal
from pain_cluster.models.shape import Shape

FACTORS = {"short_factor": [1.0] * 16, "long_factor": [3.0] * 16}
INSIDE = {"rope_type": "longrope", "original_max_position_embeddings": 300, **FACTORS}
DYNAMIC = {"max_position_embeddings": 100, "rope_parameters": {"rope_type": "dynamic", "factor": 8.0}}


@pytest.mark.parametrize(
    ("family", "config", "context"),
    [
        *(("phi3", longrope(200, kind), 200) for kind in ("longrope", "su", "yarn")),
        ("phi3", longrope(ABSENT), 4096),
        ("phi3", longrope(200) | {"rope_scaling": None, "rope_parameters": INSIDE}, 200),
        ("llama", {"rope_parameters": INSIDE}, 300),
        ("llama", {"rope_parameters": INSIDE, "original_max_position_embeddings": 200}, 200),
        ("llama", DYNAMIC, 100),
    ],
)
def test_the_context_ends_where_transformers_changes_its_factors(tmp_path, family, config, context):
    folder = model_copy(tmp_path, family, **config)
    rotary = AutoModelForCausalLM.from_pretrained(folder).model.rotary_emb
    short, longest, over = (
        rotary(torch.ones(1), torch.tensor([[7, end - 1]]))[0][0, 0] for end in (9, context, context + 1)
    )
    assert torch.equal(short, longest) and not torch.equal(short, over)
    assert Shape.read(folder).context == context


def test_fixed_scaling_keeps_the_whole_context(tmp_path):
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
    assert Shape.read(model_copy(tmp_path, "qwen2", rope_parameters=yarn)).context == 4096


def test_a_chat_fits_up_to_the_original_context_and_is_named_past_it(tmp_path):
    def prepare(original):
        folder = model_copy(tmp_path / str(original), "phi3", **longrope(original))
        grid = ["grid.chats_per_kind=1", "grid.kinds=[neutral]", "grid.pairs=[label_free]"]
        return prepared([*case_overrides("phi3"), *grid, f"model.path={folder}"], tmp_path)

    plan, _, _ = prepare(4096)
    length = max(map(plan.scripts.length, plan.grid.groups_of("neutral", 0)))
    with pytest.raises(Refusal, match=f"The neutral chat 1 .* too long .* {length - 1:,} tokens"):
        prepare(length - 1)
    _, model, study = prepare(length)
    assert model.bare_spec().serving([study]).max_length == length


@pytest.mark.parametrize(("family", "config"), [("phi3", longrope(100)), ("llama", DYNAMIC)])
def test_a_finished_request_doesnt_take_its_batch_past_the_context(tmp_path, family, config):
    setup = setup_of(family, weights=str(model_copy(tmp_path, family, **config)), adapter=None, max_length=100)
    requests = [probe(99, max_tokens=1), probe(40, seed=1, max_tokens=8)]
    with engine_of(setup, name="reference") as engine:
        for request, reply in zip(requests, answer_all(engine, requests), strict=True):
            Oracle(setup).assert_answers(request, reply)
