"""Whatever the interventions and the family, the library gives what plain transformers hooks give."""

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from library_here import model_here
from plain_hooks import Step, assert_close, assert_greedy
from tiny_models import FAMILY_CASES, plain_model, tiny_model

_RANDOM = np.random.default_rng(0)
# Few of each, so that requests often agree for some blocks and then part. The vectors are far from orthogonal.
VECTORS = (_RANDOM.normal(0, 0.2, (3, 64)) + _RANDOM.normal(0, 0.2, 64)).astype(np.float32)
TEXTS = _RANDOM.integers(12, 700, (2, 70)).tolist()
PLACES = st.sampled_from([0, 1, 15, 16, 17, 32, 40, 48, 69, 71])
LAYERS = st.lists(st.integers(0, 3), min_size=1, max_size=4, unique=True).map(tuple)


@st.composite
def steps(draw):
    kind = draw(st.sampled_from(["add", "ablate", "cap"]))
    rows = draw(st.lists(st.integers(0, 2), min_size=1, max_size=3) if kind == "ablate" else st.integers(0, 2))
    start, end = sorted([draw(PLACES), draw(PLACES)])
    number = draw(st.sampled_from([1.0, -1.5, 0.0, 0.25, 3.0]))
    return Step(kind, VECTORS[rows], draw(LAYERS), number, start, draw(st.sampled_from([None, end])))


PROMPTS = st.builds(lambda text, length: text[:length], st.sampled_from(TEXTS), st.sampled_from([70, 49, 48, 33, 1]))
BATCHES = st.lists(st.tuples(PROMPTS, st.lists(steps(), max_size=4)), min_size=2, max_size=4)
# Prompts are cut into chunks in some, and steps overlap in others.
SCHEDULES = [{}, {"batch_tokens": 53}, {"async_scheduling": True}]
CASES = [(name, SCHEDULES[n % 3]) for n, name in enumerate(FAMILY_CASES)]
CASES += [(name, {"engine": "reference"}) for name in ("llama", "gemma3", "olmo2")]


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_generate_read_and_activations_are_those_of_plain_hooks(name, options, tmp_path):
    folder = tiny_model(name, tmp_path)
    plain, directions = plain_model(folder), {"a": VECTORS[0], "b": 5 * VECTORS[1]}
    units = VECTORS[:2] / np.linalg.norm(VECTORS[:2], axis=1, keepdims=True)

    @seed(CASES.index((name, options)))
    @settings(max_examples=10, deadline=None, database=None, phases=[Phase.generate])
    @given(BATCHES, LAYERS)
    def agrees(batch, layers):
        prompts, steering = [prompt for prompt, _ in batch], [[step.ours() for step in own] for _, own in batch]
        model.generate(prompts, [own[:-1] for own in steering], max_tokens=1)  # It leaves blocks that nearly fit.
        replies = model.generate(prompts, steering, max_tokens=4)
        read, last = model.read(prompts, directions, layers, steering), model.activations(prompts, layers, steering)
        assert last.dtype == np.float32 and last.shape == (len(batch), len(layers), 64)
        for number, ((prompt, own), reply) in enumerate(zip(batch, replies, strict=True)):
            assert reply.stopped or len(reply.tokens) == 4
            streams = assert_greedy(*plain, prompt, reply.tokens, own)
            assert_close(last[number], streams[list(layers), -1], streams)
            rows = read.filter(pl.col("prompt") == number)
            assert (
                rows.select("position", "layer", "direction").n_unique() == len(prompt) * len(layers) * 2 == len(rows)
            )
            assert rows["token"].to_list() == [prompt[position] for position in rows["position"]]
            places = rows["layer"], rows["position"], (rows["direction"] == "b").cast(int)
            assert_close(rows["projection"], (streams @ units.T)[tuple(map(np.asarray, places))], streams)

    with model_here(folder, batch_size=48, kv_tokens=16_384, **options) as model:
        model.generate(TEXTS, max_tokens=1)
        agrees()
