"""Seeded batches of requests that have much in common, and part at any position and layer."""

import numpy as np

from pain_cluster.engines.interventions import Ablate, Add, Cap
from pain_cluster.engines.request import Reading, Request, Sampling, Span


def random_batches(seed, depth, rounds=4, size=12, interventions=False, width=64, adapter=False):
    """A generator that is sent each batch's answers, as tokens, so that later requests can go on from them."""
    rng = np.random.default_rng(seed)
    vectors = rng.normal(0, 0.2, (2, width)).astype(np.float32)
    texts = [tuple(rng.integers(12, 700, 40).tolist())]
    earlier = []

    def pick(options):
        return options[rng.integers(len(options))]

    def edges():
        return pick([(0, 999), (0, int(rng.integers(1, 60))), (int(rng.integers(60)), 999)])

    def intervention():
        vector, layers = pick(vectors), sorted(rng.choice(depth, pick([1, 1, 2]) if depth > 1 else 1, False).tolist())
        start, end = edges()
        kinds = Add(vector, layers, pick([1.0, -2.0]), start, end), Ablate(vector, layers, start, end)
        return pick([*kinds, Cap(vector, layers, 0.05, start, end)])

    def request():
        text = pick(texts)
        tokens = text[: pick([len(text), len(text), rng.integers(1, len(text) + 1)])][:150]
        tokens += tuple(rng.integers(12, 700, pick([0, 0, 1, 20])).tolist())
        sampling = Sampling(pick([0.0, 0.7]), 0.95, 0, int(rng.integers(3)))
        asked = Request(tokens, int(rng.integers(1, 5)), (), sampling, watch=tokens[:4], project_on=pick("ab"))
        if earlier and rng.random() < 0.4:
            like = pick(earlier)
            return asked._replace(spans=like.spans, interventions=like.interventions)
        if rng.random() < (0.4 if interventions else 0.8):
            asked = asked._replace(spans=(Span(*edges(), pick("ab"), pick([1.0, 2.0])),))
        if interventions and rng.random() < 0.7:
            asked = asked._replace(interventions=tuple(intervention() for _ in range(pick([1, 1, 2]))))
        if interventions and rng.random() < 0.15:
            layers = (int(rng.integers(depth)),)
            asked = asked._replace(read=pick([Reading(layers), Reading.along({"v": vectors[0]}, layers)]))
        return asked._replace(adapter=not adapter or rng.random() < 0.9)

    for _ in range(rounds):
        batch = []
        for _ in range(size):
            batch.append(request())
            earlier.append(batch[-1])
            texts.append(batch[-1].tokens)
        answers = yield batch
        texts += [asked.tokens + answer for asked, answer in zip(batch, answers, strict=True)]


def run_batches(batches, answer):
    """`answer` takes a batch and gives each request's tokens."""
    answers = None
    while True:
        try:
            answers = answer(batches.send(answers))
        except StopIteration:
            return
