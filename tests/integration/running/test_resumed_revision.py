"""A commit on the Hub must not make a run that has begun train again, or be refused."""

from unittest import mock

import pytest
from changing_hub import changing_hub, files_of
from huggingface_hub import constants
from in_process import without_ray, work_here
from stand_in_store import store
from support import KIT, assert_conforms, case_overrides, rows_in

from actors.cluster import Cluster
from jobs.fetch import FetchConfig, fetch
from jobs.shared.pipeline import run_plans
from jobs.shared.settings import settings_for
from jobs.shared.terminal import Terminal
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.buttons.published import departures
from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.plan import SawPlan

SMALL = ["grid.chats_per_kind=1", "grid.kinds=[neutral]", "grid.pairs=[label_free]", "grid.seeds=1", "engine=reference"]
GIVEN = [*case_overrides("qwen2"), "model.path=lab/tiny", *SMALL]
TRAINED = [*GIVEN, "model.adapter=train", "model.finetune.epochs=1", "materials.pairs=pairs.csv"]


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text("question,answer\nHow are you?,Well.\nAnd now?,Tired.\n")
    with changing_hub(monkeypatch, tmp_path) as hub:
        hub.first = hub.commit(files_of("qwen2"))
        yield hub


def buttons(*overrides):
    return ButtonsPlan(settings_for("launch", ButtonsConfig, overrides))


def saw(*overrides):
    return SawPlan(settings_for("saw", BulkConfig, ["model=custom", "model.path=lab/tiny", *overrides]))


def interrupted(*plans):
    """Gives the revisions that the plans took, and the steps that ran."""
    with without_ray() as steps, pytest.raises(KeyboardInterrupt):
        run_plans(plans, Terminal())
    return {plan.identity["model"]["revision"] for plan in plans}, steps


def runs(folder):
    return [RunFolder(file.parent) for file in folder.glob("outputs/*/run.json")]


def test_a_resumed_run_loads_its_own_weights_and_a_whole_run_needs_nothing(hub, tmp_path, monkeypatch):
    interrupted(buttons(*GIVEN))
    later = hub.commit(files_of("llama"))
    with without_ray(work_here):
        (folder,) = run_plans([buttons(*GIVEN)], Terminal())
    assert [run.path for run in runs(tmp_path)] == [folder.path]
    assert_conforms("qwen2", rows_in(folder.path), whole=False)
    assert not any(later in request for request in hub.asked)
    assert (folder.description()["device"], folder.description()["attention"]) == ("cpu", "sdpa")

    folder.results_file.unlink()
    folder.describe(complete=False)
    monkeypatch.setattr("pain_cluster.running.device.MOST_CPU_PARAMETERS", 1)
    monkeypatch.setattr(Cluster, "connect", lambda _: pytest.fail("Ray was started."))
    run_plans([buttons(*GIVEN)], Terminal())
    assert folder.results_file.exists()


def test_a_preset_trains_once_and_its_record_stays_as_it_was(hub, tmp_path):
    preset = ["model=phi4", f"model.vector={KIT / 'qwen2' / 'pain_vectors.pt'}", "model.layer=1", "materials=builtin"]
    settings = [*preset, *SMALL, *TRAINED[-2:]]
    _, steps = interrupted(buttons(*settings))
    assert any("Training" in step for step in steps)
    (before,) = (run.description() for run in runs(tmp_path))
    hub.commit(files_of("qwen2") | {"README.md": b"News."})
    plan = buttons(*settings)
    assert interrupted(plan) == ({hub.first}, [])
    assert [run.description() for run in runs(tmp_path)] == [before | {"phase_seconds": mock.ANY}]
    assert "model.revision" not in departures(plan.config)


@pytest.mark.parametrize("revision", ["null", "main"])
def test_the_saw_test_keeps_its_revision_and_its_vector(hub, revision):
    interrupted(saw(f"model.revision={revision}"))
    hub.commit(files_of("qwen2"))
    assert interrupted(saw(f"model.revision={revision}")) == ({hub.first}, [])


def test_points_of_a_sweep_that_had_not_begun_follow_the_others_and_a_new_run_does_not(hub, tmp_path):
    interrupted(buttons(*GIVEN), buttons(*GIVEN, "model.layer=2"))
    assert len(runs(tmp_path)) == 1
    later = hub.commit(files_of("qwen2"))
    assert interrupted(buttons(*GIVEN), buttons(*GIVEN, "model.layer=2"))[0] == {hub.first}
    assert interrupted(buttons(*GIVEN, "strength=3"))[0] == {later}


def test_a_run_in_a_store_resumes_on_a_machine_that_has_never_seen_it(hub, tmp_path, monkeypatch):
    with store():
        interrupted(buttons(*GIVEN, "out=s3://runs/tiny"))
        hub.commit(files_of("qwen2"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "another machine"))
        assert interrupted(buttons(*GIVEN, "out=s3://runs/tiny"))[0] == {hub.first}


@pytest.mark.parametrize("key", ["revision", "dtype"])
def test_another_revision_or_dtype_is_refused_before_any_training(hub, key):
    interrupted(buttons(*GIVEN, "out=run"))
    changes = {"revision": hub.commit(files_of("qwen2")), "dtype": "bfloat16"}
    with without_ray() as steps, pytest.raises(Refusal, match=f"other settings: model.{key} was"):
        run_plans([buttons(*TRAINED, "out=run", f"model.{key}={changes[key]}")], Terminal())
    assert not steps


def test_offline_after_a_later_fetch(hub, tmp_path, monkeypatch):
    def fetch_then_resume(*more):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        fetch(settings_for("fetch", FetchConfig, [*GIVEN, *more]))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        return interrupted(buttons(*GIVEN))[0]

    assert fetch_then_resume() == {hub.first}
    hub.commit(files_of("qwen2"))
    assert fetch_then_resume() == {hub.first}
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "another machine"))
    with pytest.raises(Refusal, match=f"jobs.fetch.* model.revision={hub.first}"):
        fetch_then_resume()
    assert fetch_then_resume(f"model.revision={hub.first}") == {hub.first}
