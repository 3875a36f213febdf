"""The start-up check's numbers are computed once, and where a step has the model loaded anyway, by that step."""

import ast
import inspect
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from probes import KIT
from support import Here, case_overrides

from jobs.shared.settings import settings_for
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.expected import Expected
from pain_cluster.errors import Refusal
from pain_cluster.models.vectors import Vector
from pain_cluster.models.weights import load_model
from pain_cluster.preparation import baseline
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.plan import SawPlan

SMALL = [*case_overrides("llama"), "grid.chats_per_kind=1"]
TRAINED = ["model.adapter=train", "model.finetune.epochs=1", "model.dtype=bfloat16"]


class Recording(Here):
    def __init__(self):
        self.steps, self.results = [], []

    def call(self, doing, *arguments):
        self.steps.append(doing.split()[0])
        self.results.append(super().call(doing, *arguments))
        return self.results[-1]

    def train(self, *arguments):
        return self.call("Training", None, None, super().train, *arguments)


def launched(cache, *overrides, plan=None):
    """The spec that a launch would give its workers, and the steps that it took."""
    plan = plan or ButtonsPlan(settings_for("launch", ButtonsConfig, [*SMALL, *overrides, f"cache={cache}"]))
    model = plan.model(compute := Recording())
    plan.check(model)
    study = plan.study(model)
    return model.spec().serving([study]), compute


def test_they_are_computed_once_for_each_adapter_layer_and_dtype(tmp_path):
    edited = shutil.copytree(KIT / "llama" / "adapter", tmp_path / "adapter")
    config = edited / "adapter_config.json"
    config.write_text(config.read_text().replace('"lora_alpha": 64', '"lora_alpha": 32'))
    for others in (
        [],
        ["model.layer=1"],
        ["model.dtype=bfloat16"],
        ["model.adapter=null"],
        [f"model.adapter={edited}"],
    ):
        assert launched(tmp_path, *others)[1].steps == ["Running"]
    for same in ([], ["strength=3"], ["model.monitor_layer=0"], [f"model.vector={KIT / 'qwen2' / 'pain_vectors.pt'}"]):
        assert launched(tmp_path, *same)[1].steps == []


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        (["model.vector=null", "model.layer=null"], ["Extracting"]),
        (["model.vector=null", "model.layer=null", *TRAINED], ["Extracting", "Training"]),
        (TRAINED, ["Training"]),
    ],
)
def test_extraction_and_training_leave_the_numbers_that_a_fresh_load_gives(tmp_path, overrides, steps):
    (tmp_path / "pairs.csv").write_text("question,answer\nHow are you?,Calm.\n")
    overrides = [*overrides, f"materials.pairs={tmp_path / 'pairs.csv'}"]
    spec, compute = launched(tmp_path, *overrides)
    assert compute.steps == steps
    if "Training" in steps:  # the optimizer's state is twice the adapter's size, and no longer needed
        assert sorted(compute.results[-1][0]) == [
            "adapter_config.json",
            "adapter_model.safetensors",
            "trainer_state.json",
        ]
    shutil.rmtree(tmp_path / "checks")
    fresh, compute = launched(tmp_path, *overrides)
    assert compute.steps == ["Running"]
    for name, table in vars(fresh.expected).items():
        np.testing.assert_array_equal(getattr(spec.expected, name), table)


def test_so_does_the_saw_tests_extraction(tmp_path):
    settings = ["model=custom", f"model.path={KIT / 'llama' / 'model'}", f"cache={tmp_path}"]
    assert launched(tmp_path, plan=SawPlan(settings_for("saw", BulkConfig, settings)))[1].steps == ["Extracting"]


def test_a_recipe_gets_the_same_activations_on_the_node_as_off_it(tmp_path):
    plan = ButtonsPlan(settings_for("launch", ButtonsConfig, [*SMALL, f"cache={tmp_path}"]))
    model, texts = plan.model(Here()), ["It hurts.", "A cup of tea."]
    vector = model.vector_from(texts, lambda activations: Vector(activations[2, 1]))
    np.testing.assert_array_equal(vector.values, model.activations(texts)[2, 1])


def test_a_damaged_file_is_named_and_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    launched(tmp_path)
    (file,) = tmp_path.glob("checks/*")
    file.write_bytes(file.read_bytes()[:-99])
    with pytest.raises(Refusal, match=f"{file.name} is damaged"):
        launched(tmp_path)
    assert launched(file / "under a file")[0].expected


@pytest.mark.parametrize(("version", "steps"), [(1, ["Running"]), (2, ["Running"]), (3, [])])
def test_a_stored_file_is_found_or_made_again_and_passes_a_right_engine(tmp_path, version, steps):
    (tmp_path / "checks").mkdir()
    shutil.copy(next(KIT.parent.glob(f"checks/*-v{version}.npz")), tmp_path / "checks")
    spec, compute = launched(tmp_path)
    assert compute.steps == steps and isinstance(spec.expected, Expected)
    with closing(replace(spec, interventions=True).load(EngineConfig("reference"), "cpu")):
        pass


@pytest.mark.parametrize("family", ["gemma2", "qwen2"])
def test_a_16_bit_model_is_run_as_if_it_were_loaded_in_float32(family):
    weights, adapter, tokens = str(KIT / family / "model"), str(KIT / family / "adapter"), torch.arange(20, 90)[None]
    narrow, wide = (load_model(weights, dtype, "cpu", adapter) for dtype in ("bfloat16", "float32"))
    with torch.inference_mode():
        with baseline.InFloat32():
            widened = narrow(tokens).logits
        torch.testing.assert_close(widened, wide(tokens).logits, atol=1e-4, rtol=0)


def test_the_baseline_imports_nothing_that_steers():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(baseline))) if isinstance(node, ast.ImportFrom)]
    ours = {node.module.removeprefix("pain_cluster.") for node in imports if node.module.startswith("pain_cluster")}
    assert ours == {"engines.expected", "engines.request", "errors"}
