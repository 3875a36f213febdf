"""The scheduler's plans, run on a model whose activations are descriptions of all that they depend on."""

import itertools
import zlib
from collections import deque

import numpy as np
import pytest
from random_batches import random_batches, run_batches

from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.interventions import Add
from pain_cluster.engines.request import Request, Span
from pain_cluster.engines.scheduling import scheduler, shared_rows
from pain_cluster.engines.scheduling.scheduler import StepScheduler, StepSettings
from pain_cluster.engines.scheduling.sequence import TokenSequence

ROOMY = StepSettings(depth=5, layer=2, monitor_layer=4, blocks=2000, batch_size=64, batch_tokens=512)


class SymbolicModel:
    """It runs a step as a worker does, and checks what each row attends to against the request computed alone."""

    def __init__(self, settings, ahead=0):
        self.settings, self.ahead, self.scheduler = settings, ahead, StepScheduler(settings)
        self.cache = np.full((settings.depth, settings.blocks * 16), -1)
        self.ring, self.names, self.tokens, self.ids = {}, {}, {}, map(str, itertools.count())
        self.rows, self.steps_shared = np.zeros(settings.depth, int), []
        self.distinct = [set() for _ in range(settings.depth)]

    def name(self, *description):
        return self.names.setdefault(description, len(self.names))

    def steered(self, request, layer, position, stream):
        spans = [s[2:] for s in request.spans if layer == self.settings.layer and s.start <= position < s.end]
        acting = [i for i in request.interventions if layer in i.layers and i.start <= position < i.end]
        return self.name(stream, *spans, *((i.operation, i.number) for i in acting))

    def alone(self, request, tokens):
        """What enters each block, and what leaves it, by position."""
        streams = [self.name(token, request.adapter) for token in tokens]
        for layer in range(self.settings.depth):
            left = list(itertools.accumulate(streams, self.name, initial=-1))[1:]
            yield streams, left
            streams = [self.steered(request, layer, position, stream) for position, stream in enumerate(left)]

    def run(self, step):
        plan, windows = step.shared, step.windows
        self.steps_shared.append(plan is not None)
        assert sum(w.end - w.start for w in windows) <= self.settings.batch_tokens
        assert len(self.scheduler.running) <= self.settings.batch_size
        assert len({w.sequence.request.adapter for w in windows}) == 1
        truths = [list(self.alone(w.sequence.request, self.tokens[w.sequence][: w.end])) for w in windows]
        for layer, cache in enumerate(self.cache):
            lower = plan is not None and layer <= plan.boundary
            firsts = [w.start + (plan.reused[i] if lower else 0) for i, w in enumerate(windows)]
            for (sequence, _, end, _), first, truth in zip(windows, firsts, truths, strict=True):
                cache[sequence.slots[first:end]] = truth[layer][0][first:end]
                self.rows[layer] += end - first
                self.distinct[layer].update(truth[layer][1])
            assert any(first < w.end for first, w in zip(firsts, windows, strict=True))
            if plan:
                sources, targets = plan.lower_copy if lower else plan.upper_copy
                cache[targets] = cache[sources]
            for (sequence, _, end, _), first, truth in zip(windows, firsts, truths, strict=True):
                assert cache[sequence.slots[:end]].tolist() == truth[layer][0]
                if lower and layer < plan.boundary:
                    self.check_reading(sequence.request, layer, first, end)
            if lower and layer == plan.boundary:
                self.through_the_ring(plan, windows, [truth[layer][1] for truth in truths])
        sampling = [w.sequence for w in windows if w.end >= len(w.sequence.prompt)]
        for sequence in sampling:
            self.tokens[sequence].append(12 + zlib.crc32(repr(self.tokens[sequence]).encode()) % 600)
        return [(sequence, self.tokens[sequence][-1]) for sequence in sampling]

    def check_reading(self, request, layer, first, end):
        if layer in (self.settings.layer, self.settings.monitor_layer) or (
            request.read and layer in request.read.layers
        ):
            assert first < end

    def through_the_ring(self, plan, windows, streams):
        rows = [
            (stream[position], position >= w.start + reused)
            for w, stream, reused in zip(windows, streams, plan.reused, strict=True)
            for position in range(w.start, w.end)
        ]
        self.ring |= {place: stream for place, (stream, own) in zip(plan.ring, rows, strict=True) if own}
        assert [self.ring[place] for place in plan.ring] == [stream for stream, _ in rows]

    def answer(self, batch):
        answers = {TokenSequence(next(self.ids), request, np.array(request.tokens)): [] for request in batch}
        for sequence in answers:
            self.tokens[sequence] = list(sequence.request.tokens)
            self.scheduler.add(sequence)
        under_way = deque()
        while (step := self.scheduler.schedule()) or under_way:
            if step:
                under_way.append(self.run(step))
            for sequence, token in under_way.popleft() if len(under_way) > self.ahead or not step else ():
                if sequence in self.scheduler.running:
                    sequence.add_token(token)
                    answers[sequence].append(token)
                    if len(answers[sequence]) == sequence.request.max_tokens or token % 4 == 0:
                        self.scheduler.end(sequence)
        assert not self.scheduler.waiting
        assert not self.scheduler.running
        assert self.rows.tolist() == self.scheduler.rows_by_layer.tolist()
        return list(map(tuple, answers.values()))


@pytest.mark.parametrize("seed", range(60))
def test_every_row_attends_to_its_own_history_however_tight_the_limits(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    depth, batch_tokens = int(rng.choice([1, 2, 4, 5])), int(rng.choice([13, 40, 300]))
    ring_rows = int(rng.choice([2, 50])) * batch_tokens
    monkeypatch.setattr(shared_rows, "ring_rows", lambda _: ring_rows)
    monkeypatch.setattr(scheduler, "_MOST_ENDED", int(rng.choice([1, 100])))
    monkeypatch.setattr(scheduler, "_MOST_STATES", int(rng.choice([20, 1000])))
    settings = StepSettings(
        depth,
        *rng.integers(depth, size=2).tolist(),
        blocks=int(rng.choice([13, 30, 400])),
        batch_size=int(rng.choice([3, 13])),
        batch_tokens=batch_tokens,
        compiled=rng.random() < 0.3,
    )
    if seed % 6 == 0:
        settings = settings._replace(share_rows=False, prefix_cache=["history", "salted", "off"][seed // 6 % 3])
    model = SymbolicModel(settings, ahead=seed % 5 % 2)
    run_batches(random_batches(seed, depth, interventions=seed % 2, adapter=True), model.answer)

    blocks = model.scheduler.blocks
    for sequence in list(blocks.ended):
        blocks.evict(sequence)
    assert sorted(blocks.free) == list(range(1, settings.blocks))


@pytest.mark.parametrize("batch_tokens", [23, 512])
def test_each_layer_computes_its_distinct_rows_once_but_for_those_that_give_logits(batch_tokens):
    model, answers = SymbolicModel(ROOMY._replace(batch_tokens=batch_tokens)), []
    run_batches(random_batches(0, 5, rounds=6), lambda batch: answers.extend(new := model.answer(batch)) or new)
    over = model.rows - list(map(len, model.distinct))
    assert over[0] == over[2] <= len(model.steps_shared)
    assert over[3] == over[4] <= sum(map(len, answers))
    assert model.rows[0] < 0.5 * model.rows[4]


def test_versions_and_turns_share_the_lower_layers_even_in_different_steps():
    model, opening = SymbolicModel(ROOMY), tuple(range(100, 150))
    for tokens in (opening, opening + tuple(range(20))):
        for strength in (1.0, 2.0, 3.0):
            model.answer([Request(tokens, 1, (Span(0, 99, "a", strength),))])
    # A step in which the lower layers have nothing new runs one row there.
    assert model.rows.tolist() == [70 + 4] * 3 + [3 * 70] * 2


def test_the_boundary_moves_to_where_interventions_start():
    model, vector = SymbolicModel(ROOMY._replace(layer=3)), np.ones(4)
    for layer, tokens in ((1, range(100, 150)), (3, range(200, 250))):
        before = model.rows.copy()
        model.answer([Request(tuple(tokens), 1, interventions=(Add(vector, layer, n),)) for n in range(4)])
        assert (model.rows - before).tolist() == [50] * (layer + 1) + [200] * (4 - layer)


def test_a_compiled_engine_shares_rows_only_in_steps_that_hold_a_prompt():
    model = SymbolicModel(ROOMY._replace(compiled=True))
    (answer,) = model.answer([Request((1, 2, 3), 3)])
    assert model.steps_shared == [True] + [False] * (len(answer) - 1)
    assert len(answer) > 1


@pytest.mark.parametrize(
    "setting", [{"share_rows": False}, {"batch_invariant": True}, {"attention": "flash_attn"}, {"prefix_cache": "off"}]
)
def test_what_turns_sharing_off(setting):
    assert EngineConfig().shares_rows
    assert not EngineConfig(**setting).shares_rows
