"""The whole pipeline over two models, with a test in the second that always fails."""

import sys

import psutil
import pytest
import ray
from support import assert_conforms, case_overrides, rows_in, with_checks_cached

from actors.title import titled
from jobs.shared.pipeline import run_plans
from jobs.shared.settings import settings_for
from jobs.shared.terminal import Terminal
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.buttons.study import ButtonStudy
from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
BAD = "neutral/0/label_free/violet/yellow/yellow/1000"


class FaultyStudy(ButtonStudy):
    def run(self, group):
        if group == BAD:
            raise ValueError("a bad chat")
        return (yield from super().run(group))


class FaultyPlan(ButtonsPlan):
    def study(self, model):
        study = super().study(model)
        study.__class__ = FaultyStudy
        return study


def test_each_model_is_freed_before_the_next_and_a_failing_test_fails_the_job_alone(tmp_path):
    small = [
        "grid.chats_per_kind=1",
        "grid.kinds=[neutral]",
        "grid.pairs=[label_free]",
        "grid.seeds=1",
        "engine=reference",
    ]
    plans = []
    for family, plan in (("llama", ButtonsPlan), ("gemma2", FaultyPlan)):
        settings = with_checks_cached([*case_overrides(family), *small, f"out={tmp_path / family}"], tmp_path / "cache")
        plans.append(plan(settings_for("launch", ButtonsConfig, settings)))
    workers = {plan: set() for plan in plans}

    def watch(plan, tally):
        if tally:
            workers[plan] |= {p.pid for p, _ in titled(psutil.Process().children(recursive=True), "worker-")}

    with pytest.raises(Refusal, match=f"4 tests kept failing \\({BAD}: ValueError: a bad chat\\)"):
        run_plans(plans, Terminal(), watch)

    first, second = workers.values()
    assert len(first) == len(second) == 1
    assert first != second
    whole, short = RunFolder(tmp_path / "llama"), RunFolder(tmp_path / "gemma2")
    assert (whole.results_file.exists(), short.results_file.exists()) == (True, False)
    assert short.description()["failed"] == [{"group": BAD, "error": "ValueError: a bad chat"}]
    for folder, tests in ((whole, 16), (short, 12)):
        assert len(rows_in(folder.path)) == tests
        assert_conforms(folder.path.name, rows_in(folder.path), whole=False)
