"""Sharing rows changes how much is computed, and no answer."""

from collections import Counter

import numpy as np
import pytest
from probes import engine_of, probe, setup_of
from random_batches import random_batches, run_batches
from tiny_models import tiny_model

from pain_cluster.engines.engine import answer_all

CASES = {
    "llama": ({}, {}),
    "qwen2": ({"monitor_layer": 0, "layer": 2}, {"async_scheduling": True}),
    "gemma2": ({"interventions": True}, {"batch_tokens": 37}),
    "phi3": ({"interventions": True}, {"kv_tokens": 320, "async_scheduling": True}),
    "qwen3": ({"interventions": True, "layer": 3}, {}),
    "mistral": ({"layer": 0}, {"batch_size": 5}),
    "gemma3_text": ({"interventions": True, "layer": 2}, {"async_scheduling": True, "batch_tokens": 64}),
    "olmo2": ({"interventions": True}, {}),
}


def numbers(reply):
    read = [] if reply.read is None else reply.read.ravel()
    return np.concatenate([reply.watched, reply.before, reply.after, reply.monitor, read])


@pytest.mark.parametrize("family", CASES)
def test_random_batches_get_the_same_replies_with_sharing_on_and_off(family, tmp_path):
    changes, config = CASES[family]
    if family in ("llama", "qwen2", "gemma2", "phi3"):
        setup = setup_of(family, **changes)
    else:
        setup = setup_of("gemma2", weights=str(tiny_model(family, tmp_path)), **changes)

    def run(**config):
        replies = []

        def answer(batch):
            replies.extend(answer_all(engine, batch))
            return [reply.tokens for reply in replies[-len(batch) :]]

        with engine_of(setup, **config) as engine:
            for seed in range(3):
                kinds = {"interventions": setup.interventions, "adapter": bool(setup.adapter)}
                run_batches(random_batches(seed, setup.shape.depth, **kinds), answer)
            return replies, engine.scheduler.rows_by_layer

    (shared, rows), (plain, plain_rows) = run(**config), run(share_rows=False)
    assert [reply.tokens for reply in shared] == [reply.tokens for reply in plain]
    for ours, theirs in zip(shared, plain, strict=True):
        assert ours.error is None
        np.testing.assert_allclose(numbers(ours), numbers(theirs), rtol=1e-4, atol=2e-4)
    assert rows[0] < 0.9 * rows[-1]
    assert rows[0] < plain_rows[0]


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_the_projections_get_the_rows_that_the_scheduler_counts(family):
    versions = [probe(50, (0, 99, "a", strength), max_tokens=1) for strength in (1.0, 2.0, 3.0)]
    with engine_of(setup_of(family)) as engine:
        rows, model = Counter(), engine.core.model_executor.driver_worker.worker.model_runner.get_model()
        for name, module in model.named_modules():
            if name.endswith(("qkv_proj", "down_proj")):
                module.register_forward_pre_hook(lambda _, x, name=name: rows.update({name: x[0].shape[-2]}))
        answer_all(engine, versions)
        assert engine.scheduler.rows_by_layer.tolist() == [50, 50, 150, 150]
    assert [rows[f"model.layers.{layer}.self_attn.qkv_proj"] for layer in range(4)] == [50, 50, 150, 150]
    assert [rows[f"model.layers.{layer}.mlp.down_proj"] for layer in range(4)] == [50, 50, 150, 3]
