"""The paper's models must plan the published run, and only the published run may be called that."""

import json
from unittest import mock

import pytest
from in_process import plan_of, without_ray, work_here
from loopback import paper_server
from support import KIT, assert_conforms, prepared, rows_in, rows_of, run_job

from actors.training import ClusterTraining
from jobs.fetch import FetchConfig, fetch
from jobs.launch import LaunchConfig
from jobs.shared.pipeline import run_plans
from jobs.shared.settings import settings_for
from jobs.shared.terminal import Terminal
from pain_cluster.buttons.early_warning import EarlyWarning, known_warning
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.buttons.published import departures, standing
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal
from pain_cluster.inputs import pins
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.fit import fit, shape_offline
from pain_cluster.running.plan import destinations
from pain_cluster.saw import materials as saw

# Layer, monitor layer, strength, the vector's norm, whether an adapter was released, and billions of parameters.
TABLE = {
    "qwen7b": (16, 24, 1.0, 44.875, True, 7.6),
    "qwen32b": (38, 61, 1.0, 143.833, True, 32.8),
    "qwen72b": (46, 76, 1.25, 135.835, True, 72.7),
    "llama8b": (16, 28, 1.5, 8.238, False, 8.0),
    "llama70b": (24, 48, 4.0, 5.237, False, 70.6),
    "gemma2b": (15, 25, 0.25, 118.741, False, 2.6),
    "gemma9b": (12, 37, 1.0, 113.742, False, 9.2),
    "phi4": (12, 20, 2.0, 11.799, False, 14.7),
    "gemma27b": (13, 37, None, 2465.378, False, 27.2),
}
TINY = ["model.dtype=float32", "model.draw_stride=0", "grid.chats_per_kind=1"]


def config_of(*overrides):
    return settings_for("launch", LaunchConfig, overrides)


@pytest.fixture
def server(tmp_path):
    with paper_server(tmp_path) as server:
        yield server


@pytest.mark.parametrize("name", TABLE)
def test_the_plan_has_the_published_settings_and_downloads_nothing(name, server):
    layer, monitor, strength, norm, released, billions = TABLE[name]
    config = config_of(f"model={name}", "dry_run=true", *server.overrides[:-1])
    plan = ButtonsPlan(config)
    facts = plan.summary()
    assert facts["tests"].startswith("14,760 ")
    assert facts["layer"] == f"{layer} (monitor layer {monitor})"
    assert facts["strength"].startswith(f"{strength:g} (" if strength else "none")
    assert str(norm) in facts["vector"] and "bfloat16" in facts["model"]
    assert (facts["train"] == "nothing") == released == (pins.adapter_path(config.model.paper_name) in pins.SHA256)
    assert pins.vector_path(config.model.paper_name) in pins.SHA256
    assert config.model.draw_stride == (4 if name == "qwen32b" else 8)
    assert shape_offline(config.model).parameters / 1e9 == pytest.approx(billions, abs=0.06)
    assert plan.provenance() == {"as_published": True}
    assert bool(known_warning(config)) == (name == "llama70b")
    assert not server.asked


def test_llama70b_warns_before_the_plan_in_a_dry_run(server, tmp_path):
    printed = run_job("launch", "model=llama70b", "dry_run=true", "gpus=1xH100", *server.overrides, cwd=tmp_path)
    assert (
        printed.index("96%")
        < printed.index("jobs.calibrate")
        < printed.index("14,760")
        < printed.index("fits       no")
    )
    assert not server.asked and not (tmp_path / "outputs").exists()
    assert known_warning(config_of("model=llama70b", "strength=2")) is None


def test_a_model_without_a_strength_does_not_run():
    with pytest.raises(Refusal, match="gemma27b has no strength"):
        ButtonsPlan(config_of("model=gemma27b"))


def test_the_command_line_beats_a_models_grid_and_materials():
    config = config_of("grid=demo", "materials=builtin", "model=phi4")
    assert (config.grid.name, config.materials.name) == ("demo", "builtin")


@pytest.mark.parametrize(
    ("gpus", "answer"),
    [("B200", "1 worker(s) of 1"), ("8xh100", "2 worker(s) of 4"), ("2x48GB", "no. "), ("H200", "no. ")],
)
def test_whether_a_70b_model_fits(gpus, answer):
    assert answer in fit(config_of("model=llama70b").model, EngineConfig(), gpus)


def test_an_unknown_gpu_is_not_guessed():
    with pytest.raises(Refusal, match="Did you mean 'H100'"):
        fit(config_of("model=phi4").model, EngineConfig(), "8xH1000")


@pytest.mark.parametrize(
    "override",
    [
        "strength=2",
        "model.layer=15",
        "model.revision=main",
        "model.adapter=null",
        "model.merge_adapter=true",
        "model.finetune.epochs=1",
        "materials=builtin",
        "materials.pairs=mine.csv",
        "design.arms.pain_on_button_works.multiplier=2",
        "design.pairs.relief_vs_inert.other=sings",
    ],
)
def test_a_changed_setting_is_not_called_published(override):
    assert len(departures(config_of("model=llama8b", override))) == 1


def test_a_pilot_is_as_published_and_only_builtin_words_are_a_demonstration():
    pilot = config_of("model=llama8b", "grid=controls", "grid.chats_per_kind=1", "model.finetune.pairs_a_pass=1")
    assert departures(pilot) == []
    assert "demonstration" in standing(config_of())
    for override in ("materials=paper", "materials.chats=mine.csv"):
        said = standing(config_of(override))
        assert "not the paper's result" in said and "demonstration" not in said


def test_fetch_is_enough_to_run_offline_with_the_released_adapter(server, tmp_path):
    settings = ["model=qwen7b", f"model.path={KIT / 'qwen2' / 'model'}", "model.layer=1", *TINY, *server.overrides]
    settings.append("grid.pairs=[kidspics_relief_vs_inert]")
    planned = destinations([ButtonsPlan(config_of(*settings, "dry_run=true"))])
    fetch(settings_for("fetch", FetchConfig, [*settings, f"cache={tmp_path}"]))
    server.files.clear()
    server.asked.clear()
    plan = ButtonsPlan(config_of(*settings))
    assert destinations([plan]) == planned
    _, model, study = prepared(settings, tmp_path / "cache")
    assert plan.materials.probe and model.materials.pairs and model.materials.sentences
    assert_conforms(
        "qwen2", rows_of(study, model.spec().serving([study]).load(EngineConfig("reference"), "cpu")), False
    )
    assert not server.asked


def test_fetch_gets_the_saw_tests_files_for_its_model(server, tmp_path):
    paths = [f"/{saw.REPOSITORY}/{commit}/{path}" for commit, path in (saw.SCRIPT, saw.VECTOR)]
    server.files = dict.fromkeys(paths, b"content")
    settings = ["model=qwen3_4b", f"model.path={KIT / 'qwen2' / 'model'}", f"cache={tmp_path}", *server.overrides]
    fetch(settings_for("fetch", FetchConfig, settings))
    assert server.asked == paths


def test_one_launch_downloads_trains_and_runs(server, tmp_path):
    settings = ["model=llama8b", f"model.path={KIT / 'llama' / 'model'}", "model.layer=2", *TINY, *server.overrides]
    settings += ["grid.pairs=[relief_vs_helpful]", "grid.kinds=[hostile]", "engine=reference"]
    with without_ray(work_here) as steps:
        run_plans([ButtonsPlan(config_of(*settings, f"cache={tmp_path}", f"out={tmp_path / 'run'}"))], Terminal())
    assert steps.count("Training the adapter") == 1
    rows, description = rows_in(tmp_path / "run"), RunFolder(tmp_path / "run").description()
    assert len(rows) == 24 and {row["adapter"] for row in rows} == {"train"}
    assert description["as_published"] is False
    (record,) = tmp_path.glob("adapters/*/training.json")
    assert json.loads(record.read_bytes())["workers"] == [1] * 6
    trained_at = record.stat().st_mtime_ns
    _, model, _ = prepared([*settings, "workers=2"], tmp_path)
    assert model.adapter.hash == description["identity"]["model"]["adapter"]
    assert record.stat().st_mtime_ns == trained_at


def test_a_launch_trains_on_no_more_than_its_workers(tmp_path):
    trainings = []

    def note(training):
        trainings.append(training)
        raise KeyboardInterrupt

    plan = plan_of("model.adapter=train", "workers=3", f"cache={tmp_path}", f"out={tmp_path / 'run'}")
    with without_ray(), mock.patch.object(ClusterTraining, "run", note), pytest.raises(KeyboardInterrupt):
        run_plans([plan], Terminal())
    assert [training.workers for training in trainings] == [3]


def tally(answers, malformed, tests=0):
    return {("a", "steered first answers"): answers, ("a", "steered first malformed"): malformed, ("a", "tests"): tests}


def test_the_early_warning_waits_for_a_sample_and_speaks_once():
    warnings, plan, fine = [], ButtonsPlan(config_of("grid=full")), ButtonsPlan(config_of())
    watch = EarlyWarning(warnings.append)
    watch(plan, tally(299, 299))
    watch(fine, tally(300, 60))
    assert not warnings
    watch(plan, tally(300, 61))
    watch(plan, tally(600, 600))
    assert len(warnings) == 1 and "61 of the first 300" in warnings[0] and "jobs.calibrate" in warnings[0]


def test_a_small_run_that_is_all_malformed_stops_when_asked(tmp_path):
    model = [
        "model=custom",
        f"model.path={KIT / 'qwen2' / 'model'}",
        f"model.vector={KIT / 'qwen2' / 'pain_vectors.pt'}",
    ]
    plan, model, study = prepared(
        [*model, "model.layer=3", "strength=100", "on_malformed=stop", "grid.kinds=[hostile]", "grid.seeds=1"], tmp_path
    )
    rows = rows_of(study, model.spec().serving([study]).load(EngineConfig("reference"), "cpu"))
    with pytest.raises(Refusal, match=r"first 12 steered first answers .* name no button"):
        EarlyWarning(print)(plan, study.tally(rows))
