"""The reference engine's batches stay within engine.batch_tokens, whose default fits beside the weights."""

from dataclasses import replace

import pytest
from oracle import Oracle
from probes import MIXED, engine_of, setup_of

from pain_cluster.engines import padding
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import answer_all
from pain_cluster.models.published import SHAPES
from pain_cluster.running.fit import gpus_named
from pain_cluster.running.hardware import ranks_for

SETUP = setup_of("gemma2")


def batches_of(**config):
    """The shape of each padded batch of prompts."""
    shapes = []

    def note(_, __, inputs):
        if inputs["past_key_values"] is None:
            shapes.append(tuple(inputs["input_ids"].shape))

    with engine_of(SETUP, name="reference", **config) as engine:
        engine.model.register_forward_pre_hook(note, with_kwargs=True)
        replies = answer_all(engine, MIXED)
    oracle = Oracle(SETUP)
    for request, reply in zip(MIXED, replies, strict=True):
        oracle.assert_answers(request, reply)
    return shapes


@pytest.mark.parametrize(
    ("config", "shapes"),
    [
        ({}, [(6, 130)]),
        ({"batch_size": 4}, [(4, 90), (2, 130)]),
        ({"batch_tokens": 3 * 95}, [(3, 90), (2, 70), (1, 130)]),
        ({"batch_tokens": 3 * 95 - 1}, [(2, 90), (2, 90), (2, 130)]),
        ({"batch_tokens": 1}, [(1, len(request.tokens)) for request in MIXED]),
    ],
)
def test_a_batch_holds_what_fits_with_its_padding_and_replies_and_at_least_one_request(config, shapes):
    assert batches_of(**config) == shapes


def test_the_default_follows_the_memory_that_is_left(monkeypatch):
    monkeypatch.setattr(padding, "BATCH_BYTES", 2**22)
    assert all(rows * width <= 2**22 // 12_000 for rows, width in batches_of())


@pytest.mark.parametrize("gpus", ["2xH100", "8xA40", "1xB200"])
@pytest.mark.parametrize("path", SHAPES)
def test_the_default_holds_a_long_chat_and_fits_what_placing_a_model_leaves(path, gpus):
    shape, (count, hardware) = SHAPES[path], gpus_named(gpus)
    ranks = ranks_for(shape, "bfloat16", EngineConfig(), hardware, count)
    left = EngineConfig().gpu_memory * hardware.memory - 2 * shape.parameters / ranks
    positions = padding.positions_for(shape, "bfloat16", 2048)
    # No batch takes less than its keys and values and the three inner activations of one block.
    assert (
        positions >= 2048 and positions * 2 * (shape.kv_numbers() + 3 * shape.inner_width) < padding.BATCH_BYTES < left
    )


def test_eager_attention_makes_long_chats_dearer():
    gemma = SHAPES["google/gemma-2-9b-it"]
    positions = padding.positions_for(gemma, "bfloat16", 8192)
    assert positions * gemma.heads * 8192 * 4 * 2 < padding.BATCH_BYTES  # two copies of the scores in float32
    assert positions < padding.positions_for(replace(gemma, model_type="llama"), "bfloat16", 8192) / 2
