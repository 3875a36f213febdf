"""Placing several models on a node's GPUs, and leasing to workers that hold only some."""

import random
from collections import Counter
from itertools import combinations, combinations_with_replacement, product

import pytest

from jobs.shared.settings import settings_for
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.engines.config import WORKING_BYTES, EngineConfig
from pain_cluster.models.published import shape_offline
from pain_cluster.running.fit import gpus_named
from pain_cluster.running.hardware import GIB, Hardware
from pain_cluster.running.layout import Misfit, ModelSize, layout_for
from pain_cluster.running.leases import Unit
from pain_cluster.running.model_leases import ModelLeases

FOUR = ["qwen7b", "llama8b", "gemma9b", "phi4"]
SIZES = {
    name: ModelSize(shape_offline(settings_for("launch", ButtonsConfig, [f"model={name}"]).model), "bfloat16", 4096)
    for name in (*FOUR, "llama70b", "qwen72b", "qwen32b")
}


def laid_out(models, gpus, nodes=1, workers=None, **engine):
    count, hardware = gpus_named(gpus)
    return layout_for(
        {name: SIZES[name] for name in models}, EngineConfig(**engine), hardware, [count] * nodes, workers
    )


@pytest.mark.parametrize(
    ("models", "gpus", "workers", "expected"),
    [
        (FOUR[:1], "8xH100", None, (8, 1, 8)),
        (FOUR[:1], "1xH100", None, (1, 1, 1)),
        (FOUR[:2], "1xH100", None, (1, 1, 2)),
        (FOUR[:2], "8xH100", None, (4, 2, 8)),
        (FOUR, "1xH100", None, (1, 1, 7)),
        (FOUR, "2xH100", None, (1, 2, 4)),
        (FOUR, "2xA40", None, (1, 2, 7)),
        (FOUR, "8xH100", None, (2, 4, 8)),
        (FOUR, "8xH100", 1, (1, 4, 4)),
        (FOUR, "8xH100", 4, (4, 2, 10)),
        (["llama70b", "qwen72b"], "2xB200", None, (1, 2, 2)),
    ],
)
def test_workers_gpus_and_loads(models, gpus, workers, expected):
    layout = laid_out(models, gpus, workers=workers)
    assert (layout.workers, layout.gpus, layout.loads) == expected


def test_no_gpu_ever_holds_three_models_or_more_than_its_memory():
    checked, chance = 0, random.Random(0)
    for count, kind, size in product((1, 2, 3, 4, 8), ("A40", "H100", "B200"), (2, 3, 4, 5, 6)):
        models, memory = chance.sample(sorted(SIZES), size), gpus_named(kind)[1].memory
        try:
            layout = laid_out(models, f"{count}x{kind}")
        except Misfit:
            continue
        seats = {}
        # In any order, since a resumed run or a lost worker changes the route.
        for pair in chance.choices(list(combinations(models, 2)), k=20):
            seats = layout.seated(frozenset(pair if layout.changes_models else {*pair, *seats}), seats)
            for gpu in range(layout.gpus):
                there = [model for model in seats if gpu in seats[model]]
                assert len(there) <= 2 and all(len(seats[model]) == layout.ranks(model) for model in there)
                if len(there) == 2:
                    checked += 1
                    assert sum(layout.engines[model].gpu_memory for model in there) <= 0.92 + 1e-9
                    for model in there:
                        engine, ranks = layout.engines[model], layout.ranks(model)
                        cache = engine.kv_tokens * SIZES[model].shape.kv_numbers(ranks) * 2
                        assert SIZES[model].weights / ranks + WORKING_BYTES + cache <= engine.gpu_memory * memory + 1
    assert checked > 100


def test_a_misfit_names_the_models():
    with pytest.raises(Misfit, match="qwen72b and llama70b must be loaded at once"):
        laid_out(["llama70b", "qwen72b"], "1xB200")
    with pytest.raises(Misfit, match="llama70b: The model's weights"):
        laid_out(["llama70b", "qwen7b"], "1xH100")
    with pytest.raises(Misfit, match="doesn't fit"):
        laid_out(FOUR[:2], "1xH100", kv_tokens=300_000)
    with pytest.raises(Misfit, match="no GPU and 32 GiB"):
        layout_for({m: SIZES[m] for m in FOUR[:2]}, EngineConfig(), Hardware("cpu", "", 32 * GIB, 2), [0], None)


@pytest.mark.parametrize(("workers", "losses", "most_loads"), [(1, 0, 7), (2, 0, 10), (3, 0, 12), (3, 6, 30)])
def test_every_unit_runs_once_on_a_worker_that_holds_its_models(workers, losses, most_loads):
    chance, pairs = random.Random(workers), list(combinations_with_replacement("wxyz", 2))
    chats = [[Unit(f"{a}{b}{seed}-{i}", (0,)) for i in range(10)] for seed in range(3) for a, b in pairs]
    needs = {unit.group: frozenset(unit.group[:2]) for chat in chats for unit in chat}
    leases, held, saved, loads = ModelLeases(chats, 3, (1,), needs, 2), {}, Counter(), 0
    lost_at = set(chance.sample(range(5, 25), losses))
    for turn in range(1000):
        if not leases.unfinished:
            break
        worker = f"worker-{turn % workers}"
        if worker not in held or leases.must_change(worker):
            leases.join(worker)
            before, held[worker] = held.get(worker, frozenset()), leases.assign(worker)
            loads += len(held[worker] - before)
        units = leases.lease(worker, 0)
        assert len(held[worker]) <= 2 and all(needs[unit.group] <= held[worker] for unit in units)
        if turn in lost_at:
            leases.lease(worker, len(units))
            leases.leave(worker, "lost")
            del held[worker]
        else:
            saved.update(unit.group for unit in units)
            leases.done(units)
    assert saved == dict.fromkeys(needs, 1) and not leases.failed
    assert loads <= most_loads
