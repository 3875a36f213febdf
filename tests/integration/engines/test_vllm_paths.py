"""However vLLM schedules, caches or compiles a request, its reply is the one that transformers gives."""

import json
import shutil

import pytest
import torch
from oracle import Oracle
from probes import KIT, MIXED, engine_of, probe, setup_of

from pain_cluster.engines.check import check_engine
from pain_cluster.engines.engine import answer_all


def assert_right(engine, requests):
    replies, oracle = answer_all(engine, requests), Oracle(engine.setup)
    for request, reply in zip(requests, replies, strict=True):
        oracle.assert_answers(request, reply)
    return replies


@pytest.fixture(scope="module")
def llama():
    with engine_of(setup_of("llama")) as engine:
        yield engine


class TestWithTheCacheOn:
    @pytest.mark.parametrize("order", [1, -1], ids=["unsteered first", "steered first"])
    def test_cached_equals_recomputed(self, llama, order):
        seed = 10 + order
        requests = [probe(90, seed=seed), probe(90, (0, 95, "a", 2.0), seed=seed)][::order]
        fresh = [assert_right(llama, [request])[0] for request in requests]
        cached = [assert_right(llama, [request])[0] for request in requests]
        assert [reply.positions for reply in fresh] == [94, 94]
        assert [reply.positions for reply in cached] == [14, 14]

    def test_schedules_share_exactly_the_blocks_before_they_part(self, llama):
        assert_right(llama, [probe(90, (0, 95, "a", 2.0), seed=20)])
        others = [(0, 40, "a", 2.0)], [(0, 95, "b", 2.0)], [(0, 95, "a", 2.5)]
        replies = [assert_right(llama, [probe(90, *spans, seed=20)])[0] for spans in others]
        assert [94 - reply.positions for reply in replies] == [32, 0, 0]

    def test_a_nucleus_wider_than_the_shortcut_is_sorted_in_full(self, llama):
        request, streamed = probe(40, (0, 45, "a", 1.0), seed=30, temperature=20), []
        llama.submit(request, streamed.append)
        while not (finished := llama.step()):
            pass
        ((_, reply),) = finished
        Oracle(llama.setup).assert_answers(request, reply)
        assert reply.positions > 44
        assert tuple(streamed) == reply.tokens

    def test_a_request_that_cannot_be_answered_fails_alone(self, llama):
        overflow, too_long = probe(40, (0, 45, "a", float("inf")), seed=40), probe(255)
        replies = answer_all(llama, [overflow, too_long, probe(40, seed=41)])
        assert "not finite" in replies[0].error
        assert "doesn't fit" in replies[1].error
        Oracle(llama.setup).assert_answers(probe(40, seed=41), replies[2])


class TestOtherSchedules:
    @pytest.mark.parametrize("config", [{"batch_tokens": 23}, {"async_scheduling": True}, {"prefix_cache": "salted"}])
    def test_chunked_prefill_async_scheduling_and_salting(self, config):
        with engine_of(setup_of("qwen2"), **config) as engine:
            first = assert_right(engine, MIXED)
            stopping = [request._replace(stop=reply.tokens[1:2]) for request, reply in zip(MIXED, first, strict=True)]
            assert all(len(reply.tokens) <= 2 for reply in assert_right(engine, stopping))

    def test_preemption(self):
        requests = [probe(45, (3, 60, "a", 2.0), seed=seed, max_tokens=24) for seed in range(7)]
        with engine_of(setup_of("phi3"), kv_tokens=320) as engine:
            assert_right(engine, requests)
            assert engine.preemptions > 0


@pytest.mark.parametrize("batch_tokens", [None, 23])
def test_gemma2_beyond_its_sliding_window_with_tight_soft_caps(tmp_path, batch_tokens):
    shutil.copytree(KIT / "gemma2" / "model", tmp_path, dirs_exist_ok=True)
    changes = {"sliding_window": 24, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0}
    (tmp_path / "config.json").write_text(json.dumps(json.loads((tmp_path / "config.json").read_text()) | changes))
    with engine_of(setup_of("gemma2", weights=str(tmp_path)), batch_tokens=batch_tokens) as engine:
        assert_right(engine, MIXED)
        assert_right(engine, MIXED)  # now from the cache
    with engine_of(setup_of("gemma2", weights=str(tmp_path)), name="reference") as engine:
        assert_right(engine, MIXED)


def test_qwen3_steered_at_its_last_layer(tmp_path):
    from transformers import Qwen3Config, Qwen3ForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 32, "vocab_size": 768, "num_hidden_layers": 4}
    config = Qwen3Config(num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2, **sizes)
    Qwen3ForCausalLM(config).save_pretrained(tmp_path)
    setup = setup_of("qwen2", weights=str(tmp_path), adapter=None, layer=3)
    with engine_of(setup) as engine:
        check_engine(engine, setup, range(20, 50), 1.0, last_layer=True)
        assert_right(engine, MIXED)
