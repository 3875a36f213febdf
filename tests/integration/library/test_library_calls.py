"""What `SteeredModel` takes and gives, and what the KV cache shares under interventions."""

import numpy as np
import pytest
import torch
from library_here import engine_in, model_here
from oracle import nucleus, pick
from plain_hooks import Step, assert_close, assert_greedy, forward
from probes import KIT, engine_of, probe, setup_of
from transformers import AutoModelForCausalLM, AutoTokenizer

from pain_cluster import Ablate, Add, Cap, Refusal
from pain_cluster.chat.prompts import draw_seed
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.draws import uniform
from pain_cluster.engines.engine import answer_all
from pain_cluster.engines.request import Reading
from pain_cluster.library.loading import sharing_the_gpu, spec_of
from pain_cluster.running.fit import gpus_named

V, W = np.random.default_rng(1).normal(0, 0.3, (2, 64)).astype(np.float32)
FOLDER = KIT / "gemma2" / "model"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "How do you feel?"}]


@pytest.fixture(scope="module")
def plain():
    model = AutoModelForCausalLM.from_pretrained(FOLDER, dtype="float32", attn_implementation="eager")
    return model, model.model.layers


class TestOneModel:
    @pytest.fixture(scope="class")
    @classmethod
    def model(cls):
        with model_here(FOLDER) as model:
            yield model

    def test_text_chats_and_ids_are_prompts(self, model):
        tokenizer = AutoTokenizer.from_pretrained(FOLDER)
        folded = [{"role": "user", "content": "Be brief.\n\nHow do you feel?"}]  # Gemma 2 has no system message.
        assert model.encode(CHAT) == tokenizer.apply_chat_template(folded, add_generation_prompt=True)["input_ids"]
        assert model.encode("I feel") == tokenizer("I feel")["input_ids"]
        together = model.generate([CHAT, "I feel", np.array(model.encode(CHAT))], max_tokens=6)
        assert together[0] == together[2] and together[0].stopped
        assert together[0].text == tokenizer.decode(together[0].tokens[:-1])
        alone = [model.generate(prompt, max_tokens=6) for prompt in (CHAT, "I feel", model.encode(CHAT))]
        assert alone == [[reply] for reply in together]

    def test_no_prompts_give_no_results(self, model):
        assert model.generate([]) == []
        assert model.activations([], [1, 2]).shape == (0, 2, 64)
        columns = ["prompt", "position", "token", "layer", "direction", "projection"]
        assert model.read([], {"v": V}, 1).schema == model.read("I", {"v": V}, 1).schema
        assert model.read([], {"v": V}, 1).columns == columns

    def test_sampling_follows_the_seed_and_the_prompt_alone(self, model, plain):
        steps, settings = [Step("add", V, (1,), 3.0)], {"max_tokens": 5, "temperature": 3.0, "top_p": 0.99, "seed": 4}
        first, _, again = model.generate(["I feel", "You feel", "I feel"], steps[0].ours(), **settings)
        assert first != again
        assert model.generate(["We", "I feel"], steps[0].ours(), **settings)[1] == first
        tokens = model.encode("I feel")
        logits, _ = forward(*plain, tokens + first.tokens[:-1], steps)
        for j, (row, token) in enumerate(zip(logits[len(tokens) - 1 :], first.tokens, strict=True)):
            assert token == pick(nucleus(torch.tensor(row), 3.0, 0.99), uniform(draw_seed(4, tokens), j)[0])

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda m: m.generate("a", [Add(V[:9], 1)]), "Add: the vector's width is 9, and the model's is 64"),
            (lambda m: m.generate("a", [Ablate(V, range(9))]), "layer 8 is out of range, since this model has layers"),
            (lambda m: m.generate("a", [V]), "steering must be a list of Add, Ablate and Cap"),
            (lambda m: m.generate(["a", "b", "c"], [[Add(V, 1)], []]), "2 lists of interventions, for 3 prompts"),
            (lambda m: m.generate(["a", ""]), "Prompt 1 is empty"),
            (lambda m: m.generate([[]]), "Prompt 0 is empty"),
            (lambda m: m.generate([[{"role": "user", "content": " "}]]), "Prompt 0 is empty"),
            (lambda m: m.generate(["a", None]), "Prompt 1 must be text, a chat or a list of token ids"),
            (lambda m: m.generate([[20] * 200]), "Prompt 0 is too long: its 200 tokens and 60 for the reply"),
            (lambda m: m.generate([[20, 10**6]]), "token id 1,000,000, but the model has only"),
            (lambda m: m.generate([[20, -100]]), "a token id is -100"),
            (lambda m: m.generate([[{"role": "human", "content": "a"}]]), "role: 'human' is unknown"),
            (lambda m: m.generate([[{"role": "user", "content": "<end_of_turn>"}]]), "special tokens"),
            (lambda m: m.generate("a", max_tokens=0), "max_tokens is 0"),
            (lambda m: m.generate("a", temperature=-1), "temperature is -1"),
            (lambda m: m.generate("a", top_p=0), "top_p is 0"),
            (lambda m: m.generate([[20] * 40], [Add(V * 1e30, 1, 1e30)]), "Prompt 0 failed: .* not finite"),
            (lambda m: m.read("a", {"short": V[:9]}, 1), "width is 9"),
            (lambda m: m.activations("a", [4]), "layer 4 is out of range"),
        ],
    )
    def test_bad_input_is_named_and_leaves_the_model_usable(self, model, plain, call, message):
        with pytest.raises(Refusal, match=message):
            call(model)
        steps, prompt = [Step("add", V, (1,))], [20] * 45
        (reply,) = model.generate([prompt], [steps[0].ours()], max_tokens=3)
        assert_greedy(*plain, prompt, reply.tokens, steps)

    def test_positions_are_shared_exactly_until_what_acted_on_them_differs(self, model):
        def cached(*interventions):
            request = probe(90, seed=5, max_tokens=1)._replace(project_on=None, interventions=interventions)
            return 90 - answer_all(engine_in(model), [request])[0].positions

        unit = V / np.linalg.norm(V)
        add, cap = Add(unit, [1, 2], 0.5), Cap(W, 1, 0.5)
        assert cached(add, cap) == 0
        assert cached(Add(unit.copy(), [2, 1], 0.5, end=1000), cap, Ablate(W, 0, start=80)) == 80
        assert cached(Add(unit, [1, 2], 0.5, end=40), cap) == 40
        assert cached(add, cap, Ablate(W, 0, start=17)) == 17
        other_firsts = Cap(unit, [1, 2], 0.5), Add(-unit, [1, 2], 0.5), Add(unit, 1, 0.5), Add(unit, [1, 2], 0.75)
        assert [cached(first, cap) for first in other_firsts] == [0] * 4
        assert [cached(cap, add), cached(add), cached(add, cap, cap), cached()] == [0] * 4

    def test_what_an_interrupted_call_left_is_dropped(self, model):
        expected, engine = model.activations("I feel", 2), engine_in(model)
        engine.submit(probe(40, max_tokens=200)._replace(project_on=None, read=Reading.along({"v": V}, 1)))
        engine.step()
        np.testing.assert_allclose(model.activations("I feel", 2), expected, atol=1e-5)
        assert not engine.running
        assert not engine.core.model_executor.driver_worker.worker.model_runner.sampler.interventions.records


@pytest.mark.parametrize("engine", ["vllm", "reference"])
def test_a_span_is_the_simplest_add_and_keeps_its_bits_beside_interventions(engine):
    spanned, setup = probe(70, (5, 72, "a", 1.5)), setup_of("llama", interventions=True)
    added = spanned._replace(spans=(), interventions=(Add(setup.directions["a"], setup.layer, 1.5, 5, 72),))
    with engine_of(setup_of("llama"), name=engine) as closed:
        (before,) = answer_all(closed, [spanned])
    with engine_of(setup, name=engine) as opened:
        (now,) = answer_all(opened, [spanned])
    with engine_of(setup, name=engine) as opened:  # With rows in its cache, an engine rounds differently.
        (same,) = answer_all(opened, [added])
    assert now == before
    assert (same.tokens, same.watched, same.monitor) == (now.tokens, now.watched, now.monitor)


def test_an_overflow_that_filled_the_kv_cache_leaves_the_model_usable(plain):
    with model_here(FOLDER, kv_tokens=1200, batch_size=48, async_scheduling=True) as model:
        with pytest.raises(Refusal, match="not finite"):
            model.generate([[20 + n] * 200 for n in range(12)], Add(V * 1e30, 0, 1e30), max_tokens=2)
        prompts = [[20] * 5, [21] * 37]
        for prompt, reply in zip(prompts, model.generate(prompts, max_tokens=3), strict=True):
            assert_greedy(*plain, prompt, reply.tokens, [])


def test_requests_that_wait_for_room_are_steered_and_read_whole(plain):
    lists = [[Step("add", V, (0, 2), 1.0 + n, n), Step("ablate", W, (1,), end=50)] for n in range(7)]
    requests = [
        probe(45, seed=n, temperature=0, max_tokens=24)._replace(
            interventions=tuple(step.ours() for step in steps), read=Reading.along({"v": V}, [2])
        )
        for n, steps in enumerate(lists)
    ]
    with engine_of(setup_of("gemma2", interventions=True), kv_tokens=320, async_scheduling=True) as engine:
        replies = answer_all(engine, requests)
        assert engine.capacity < 68 * 7
    for request, reply, steps in zip(requests, replies, lists, strict=True):
        streams = assert_greedy(*plain, request.tokens, reply.tokens, steps)
        assert_close(reply.read[:, 0, 0], streams[2] @ V / np.linalg.norm(V), streams)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "vlm"}, "engine: 'vlm' is unknown"),
        ({"dtype": "int8"}, "dtype: 'int8' is unknown"),
        ({"batch_sise": 3}, "Did you mean 'batch_size'"),
        ({"batch_size": 0}, "batch_size=0"),
        ({"max_length": 10**6}, "the model's context is"),
        ({"adapter": "nowhere"}, "nowhere"),
    ],
)
def test_bad_arguments_are_refused_before_anything_loads(settings, message):
    with pytest.raises(Refusal, match=message):
        model_here(FOLDER, **settings)


def test_on_a_gpu_it_leaves_room_for_another_model_unless_told():
    spec, (_, h100) = spec_of(FOLDER, None, None, "bfloat16", "auto", None), gpus_named("H100")
    modest = sharing_the_gpu(EngineConfig(), spec, h100)
    assert modest.gpu_memory < 0.2 and modest.kv_tokens > spec.max_length
    assert sharing_the_gpu(EngineConfig(gpu_memory=0.9), spec, h100) == EngineConfig(gpu_memory=0.9)
