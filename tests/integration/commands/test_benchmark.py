"""The benchmark's counts, and its way of taking turns. No test here depends on a time."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
import ray
from support import Here, case_overrides, prepared

from actors.bench.games import time_games
from actors.bench.timing import time_workloads
from actors.cluster import Cluster
from jobs.shared.settings import settings_for
from pain_cluster import Ablate
from pain_cluster.bench import work, workloads
from pain_cluster.bench.config import BenchConfig
from pain_cluster.bench.engine_figures import share_parting
from pain_cluster.bench.release import COMMIT
from pain_cluster.bench.side_by_side import SideBySide
from pain_cluster.buttons.materials import ButtonMaterials
from pain_cluster.engines.request import Request, Span
from pain_cluster.files import ROOT
from pain_cluster.preparation.model import Model
from pain_cluster.running.settings import ClusterConfig

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
CASE = [*case_overrides("gemma2"), "grid.chats_per_kind=1", "grid.kinds=[hostile]", "grid.greedy=false"]
CASE += ["grid.pairs=[relief_vs_inert]"]


def test_the_floor_counts_positions_that_differ_in_tokens_or_in_steering_so_far():
    plain = Request(tuple(range(40)), 8)
    longer = plain._replace(tokens=tuple(range(50)))
    other_ending = plain._replace(tokens=(*range(30), 99, 31, 32))
    steered_late = plain._replace(spans=(Span(35, 48, "a", 1.0),))
    steered_early = plain._replace(spans=(Span(2, 3, "a", 1.0),))
    only_the_reply = plain._replace(spans=(Span(40, 48, "a", 1.0),))
    requests = [plain, longer, other_ending, steered_late, steered_early, only_the_reply]
    assert work.floor(requests) == 50 + 3 + 5 + 38
    assert work.floor([plain, plain._replace(interventions=(Ablate([1.0, 0.0], 1),))]) == 80
    assert work.uncached(dict.fromkeys(requests, 3)) == 4 * 40 + 50 + 33 + 6 * 2
    # Each steered request has a schedule of its own, and the others share whole blocks.
    assert work.salted(dict.fromkeys(requests, 1)) == 3 * 40 + 40 + (50 - 32) + (33 - 16)


def test_the_layered_floor_sets_requests_apart_only_above_their_steering():
    plain = Request(tuple(range(40)), 8)
    steered = [plain._replace(spans=(Span(10, 48, "a", strength),)) for strength in (1.0, 2.0)]
    assert work.layered_floor([plain, *steered], layer=2, depth=4) == (3 * 40 + 100) / 4
    assert work.layered_floor([plain, *steered], layer=3, depth=4) == 40
    ablated = plain._replace(interventions=(Ablate([1.0, 0.0], [0, 3]),))
    assert work.layered_floor([plain, *steered, ablated], layer=2, depth=4) == (40 + 2 * 80 + 140) / 4


def test_a_group_parts_at_once_if_its_first_answers_differ_at_that_strength():
    answers = {(1.0, "g", "a"): ["x", "x"], (1.0, "g", "b"): ["x", "y"], (2.0, "g", "a"): ["x"], (2.0, "g", "b"): ["y"]}
    assert share_parting(answers) == 0.5


@pytest.mark.parametrize(("cache", "counted"), [("off", work.uncached), ("salted", work.salted)])
def test_a_baseline_is_never_credited_with_more_work_than_it_really_does(cache, counted, tmp_path):
    plan, model, study = prepared(CASE, tmp_path)
    config = replace(plan.config.engine, prefix_cache=cache)
    with closing(model.spec().serving([study]).load(config, "cpu")) as engine:
        record = workloads.Tests(engine, [study], next(study.groups())[:2]).finish()
    assert counted(record.trace) <= sum(timing.work for timing in record.timings) <= 1.05 * counted(record.trace)


def test_every_set_up_gets_its_row_and_ours_stays_near_the_floor(tmp_path, monkeypatch):
    def one_after_another(factories):
        measured = {}
        for name, factory in factories.items():
            engines = []
            workload = factory(lambda spec, *how, kept=engines: kept.append(spec.load(*how)) or kept[0])
            measured[name] = workload.finish()
            for engine in engines:
                engine.close()
        return measured

    monkeypatch.setattr(workloads, "_PRODUCT_STEPS", 1)
    monkeypatch.setattr(workloads, "_PRODUCTS_A_STEP", 1)
    # A shallow clone or a source archive lacks the release.
    has_release = not subprocess.run(["git", "-C", ROOT, "cat-file", "-e", COMMIT], capture_output=True).returncode
    settings = [
        f"parts=[ours,baselines,sharing{',release' * has_release}]",
        "strengths=[1,2]",
        "reference_batches=[2]",
        "layer_rounds=3",
    ]
    config = settings_for("bench", BenchConfig, [*CASE, *settings, f"cache={tmp_path}"])
    bench = SideBySide(
        config, Model(config.model, ButtonMaterials(config.materials), tmp_path, Here()), 1, one_after_another
    )
    figures = dict([*bench.engines(), *bench.layer(), *bench.every_layer()])
    rows = ["ours", "vLLM, cache salted by the schedule", "vLLM, prefix cache off"]
    rows += ["reference at batch size 2, the paper's method"]
    ours, salted, off, reference = (figures[row]["positions over the floor"] for row in rows)
    assert ours < 1 < salted < off <= reference
    assert 1 <= figures["ours"]["positions over the layered floor"] <= 1.08
    for other in map(figures.get, ["ours, with no rows shared", *["the first release"] * has_release]):
        assert other["positions over the floor"] > 1
        assert other["share of tests with our answers"] == 1
        assert 0 < other["host's ms a test, outside the runner"] < other["host's ms a test, outside the model"]
    assert figures["ours"]["ours is faster by"] == pytest.approx(1)
    layer = figures["vLLM with no steering layer"]
    assert layer["its 95% interval, from"] < layer["its 95% interval, to"]
    assert all(figures[f"{kind} at every layer"]["positions a second"] > 0 for kind in ("an addition", "an ablation"))


class Noting(workloads.LocalWorkload):
    def __init__(self, file, letter, steps):
        super().__init__()
        self.file, self.letter, self.steps = file, letter, steps

    def _work(self):
        with self.file.open("a") as notes:
            return notes.write(self.letter)

    @property
    def progress(self):
        return len(self.timings) / self.steps


@pytest.fixture(scope="module")
def cluster():
    with Cluster(ClusterConfig(device="cpu")) as cluster:
        yield cluster


def test_the_games_stay_near_the_floor_and_their_baseline_far_from_it(cluster, tmp_path):
    config = settings_for("bench", BenchConfig, [*CASE, "parts=[games]", "reference_batches=[8]", f"cache={tmp_path}"])
    model = Model(config.model, ButtonMaterials(config.materials), tmp_path, Here())
    ours, by_size, again, once = (figures for _, figures in time_games(config, model, cluster))
    assert ours["matches"] == 80 and list(by_size) == ["free text, 8", "choices, 8"]
    over = [figures["positions over the layered floor"] for figures in (ours, once, again)]
    assert 1 <= over[0] <= 1.1 < 3 < over[1] < over[2]


def test_workloads_take_turns_so_that_each_is_spread_over_the_whole_race(cluster, tmp_path):
    file = tmp_path / "turns"
    measured = time_workloads(cluster, 1, {"a": lambda _: Noting(file, "a", 6), "b": lambda _: Noting(file, "b", 2)})
    assert file.read_text() == "abaaabaa"
    assert [len(record.timings) for record in measured.values()] == [6, 2]
