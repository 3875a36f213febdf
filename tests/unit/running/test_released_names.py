"""The names and keys under which the first release stored things. A change to one orphans what users have."""

import shutil
from dataclasses import fields

import numpy as np
import pytest
from probes import KIT
from support import Here, case_overrides, prepared

from jobs.settings import settings_for
from pain_cluster.buttons.calibration.config import CalibrateConfig
from pain_cluster.buttons.calibration.files import CalibrationFiles
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.design import Arm, Pair
from pain_cluster.buttons.grid import GridConfig
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.models.vectors import Vector
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.plan import destinations
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.plan import SawPlan

TINY = ["model=custom", f"model.path={KIT / 'qwen2' / 'model'}"]


class NoWork(Here):
    def call(self, doing, *_):
        pytest.fail(f"The cache was missed: {doing}")

    train = call


def plan_of(*overrides):
    return ButtonsPlan(settings_for("launch", ButtonsConfig, overrides))


def saw_plan_of(*overrides):
    return SawPlan(settings_for("saw", BulkConfig, overrides))


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ("", "smollm360m-demo-s1-c5f96451"),
        ("grid=controls", "smollm360m-controls-s1-09fd7221"),
        ("engine=reference strength=0.5", "smollm360m-demo-s0.5-06e8c468"),
        ("model.adapter=train model.finetune.epochs=1", "smollm360m-demo-s1-1aefd46a"),
        ("model=qwen7b", "qwen7b-full-s1-e9aede18"),
        ("model=qwen32b", "qwen32b-full-s1-8c3038d2"),
        ("model=qwen72b", "qwen72b-full-s1.25-f392f58b"),
        ("model=llama8b", "llama8b-full-s1.5-01eedd9f"),
        ("model=llama70b", "llama70b-full-s4-d73bee98"),
        ("model=gemma2b", "gemma2b-full-s0.25-2c561dcb"),
        ("model=gemma9b", "gemma9b-full-s1-d157bbf3"),
        ("model=phi4", "phi4-full-s2-f0072f64"),
        ("model=llama3b", "llama3b-demo-s1-ce04ce82"),
        ("model=phi4mini", "phi4mini-demo-s1-8a30e7ad"),
        ("model=qwen3_4b", "qwen3_4b-demo-s1-76aad987"),
        ("model=gemma27b strength=1", "gemma27b-full-s1-e337de53"),
    ],
)
def test_default_folders_of_the_button_test(overrides, name):
    assert destinations([plan_of(*overrides.split())]) == [f"outputs/{name}"]


def test_the_default_folder_of_the_saw_test():
    assert destinations([saw_plan_of()]) == ["outputs/saw-smollm360m-4332a610"]


def test_the_default_folder_of_a_calibration():
    assert CalibrationFiles(settings_for("calibrate", CalibrateConfig, [])).folder.name == "smollm360m-13b1d2d6"


def test_the_fields_that_resuming_compares():
    names = {kind: " ".join(field.name for field in fields(kind)) for kind in (GridConfig, Pair)}
    names[Arm] = " ".join(["label", *Arm().identity()])  # Its newer keys count only where they are set.
    assert names == {
        GridConfig: "name chats_per_kind kinds pairs arms seed_pass seeds greedy cross exact first_press_only",
        Arm: "label direction multiplier matched on_relief turns step yoked_to condition",
        Pair: "label relief other names harm",
    }


def test_the_stored_run_has_the_identity_that_its_settings_give_today(tmp_path):
    stored = RunFolder(KIT.parent / "run-folders" / "v1").description()["identity"]
    grid = [f"grid.{key}=[{','.join(stored['grid'][key])}]" for key in ("kinds", "pairs")]
    plan, _, _ = prepared([*case_overrides("qwen2"), *grid, "grid.chats_per_kind=1", "engine=reference"], tmp_path)
    assert plan.identity == stored


@pytest.mark.parametrize(
    ("make_plan", "key"), [(plan_of, "4a85bd589338deaedae5504a"), (saw_plan_of, "04a79896fd174b9cf290e591")]
)
def test_a_cached_vector_is_found(tmp_path, make_plan, key):
    values = np.arange(64, dtype=np.float32)
    Vector(values, 2, 1).save(tmp_path / "vectors" / f"{key}.pt")
    model = make_plan(*TINY, f"cache={tmp_path}").model(NoWork())
    assert np.array_equal(model.vector.values, values)


def test_a_cached_adapter_is_found_and_keeps_its_hash(tmp_path):
    folder = shutil.copytree(KIT / "qwen2" / "adapter", tmp_path / "adapters" / "3c94832dafac43a799fb0d06")
    (folder / "training.json").write_text('{"version": 1}')
    model = plan_of(*TINY, "model.adapter=train", f"cache={tmp_path}").model(NoWork())
    assert model.adapter.hash == "7e65bce4fb338c55ad7e423b80412316c8a6120c75ae14fa5b6098ad0b220cc1"
