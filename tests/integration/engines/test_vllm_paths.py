"""However vLLM schedules, caches or compiles a request, its reply is the one that transformers gives."""

import json
import shutil

import pytest
import torch
from oracle import Oracle
from probes import KIT, MIXED, engine_of, probe, setup_of
from tiny_models import WINDOW, tiny_model

from pain_cluster.engines.check import check_engine
from pain_cluster.engines.engine import answer_all
from pain_cluster.engines.request import Sampling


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
        assert [reply.positions for reply in cached] == [5, 5]

    def test_schedules_share_exactly_the_positions_before_they_part(self, llama):
        assert_right(llama, [probe(90, (0, 95, "a", 2.0), seed=20)])
        others = [(0, 40, "a", 2.0)], [(0, 95, "b", 2.0)], [(0, 95, "a", 2.5)]
        replies = [assert_right(llama, [probe(90, *spans, seed=20)])[0] for spans in others]
        assert [94 - reply.positions for reply in replies] == [40, 0, 0]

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

    def test_requests_wait_for_room_in_a_small_cache_and_none_is_computed_twice(self):
        requests = [probe(45, (3, 60, "a", 2.0), seed=seed, max_tokens=24) for seed in range(7)]
        with engine_of(setup_of("phi3"), kv_tokens=320) as engine:
            assert [reply.positions for reply in assert_right(engine, requests)] == [68] * 7
            assert engine.capacity < 68 * 7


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


@pytest.mark.parametrize("name", ["mistral", "gemma3_text"])
def test_beyond_a_sliding_window_whole_in_chunks_and_from_the_cache(tmp_path, name):
    setup = setup_of("gemma2", weights=str(tiny_model(name, tmp_path)))
    requests = [request._replace(sampling=Sampling(), max_tokens=3) for request in MIXED[3:]]
    parting = requests[-1]._replace(spans=(requests[-1].spans[0]._replace(end=70),))
    assert all(len(request.tokens) > 2 * WINDOW for request in requests)
    for batch_tokens in (None, 23):
        with engine_of(setup, batch_tokens=batch_tokens, kv_tokens=2048) as engine:
            assert_right(engine, requests)
            assert [reply.positions for reply in assert_right(engine, [*requests, parting])] == [3, 3, 3, 132 - 70]
    with engine_of(setup, name="reference") as engine:
        assert_right(engine, requests)


def test_the_least_kv_cache_holds_a_chat_when_layers_differ_in_their_windows(tmp_path):
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(tiny_model("gemma3_text", tmp_path))
    config.num_hidden_layers, config.layer_types = (
        7,
        ["sliding_attention", *config.layer_types, *["sliding_attention"] * 2],
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "deeper")
    with engine_of(setup_of("gemma2", weights=str(tmp_path / "deeper")), kv_tokens=320) as engine:
        assert engine.capacity == 320
        assert_right(engine, [probe(251, (17, 201, "a", 0.5))])


@pytest.mark.parametrize("name", ["qwen3", "olmo2"])
def test_steered_at_the_last_layer(tmp_path, name):
    setup = setup_of("gemma2", weights=str(tiny_model(name, tmp_path)), layer=3)
    with engine_of(setup) as engine:
        check_engine(engine, setup, range(20, 50), 1.0, last_layer=True)
        assert_right(engine, MIXED)
