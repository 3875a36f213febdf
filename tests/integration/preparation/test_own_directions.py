"""From a table of sentences to a checked direction, through the commands' own path with no Ray."""

import json
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from in_process import PILOT, launch, without_ray
from probes import KIT
from support import Here
from tiny_models import FAMILY_CASES, tiny_model

from jobs.extract import ExtractConfig, extract
from jobs.shared.settings import settings_for
from pain_cluster import load_vector
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.design import Arm
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.errors import Refusal
from pain_cluster.fields import inputs_of
from pain_cluster.models.vectors import Vector, read_vector
from pain_cluster.models.weights import load_model
from pain_cluster.preparation.directions import Direction, require_directions
from pain_cluster.preparation.logit_lens import extreme_tokens
from pain_cluster.preparation.scan import LayerScan
from pain_cluster.results.identity import flattened
from pain_cluster.running.plan import destinations

SAMPLES = KIT.parent / "directions"
PAIN = read_vector(KIT / "qwen2" / "pain_vectors.pt", 64)
BOREDOM = {"sentences": "mine.csv", "categories": ["bored"]}
NOISE = {"sentences": "noise.csv", "categories": ["odd"]}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """The tiny model knows no words, but tells sentences apart by their last token."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pain_cluster.preparation.held_out.SHUFFLES", 5)
    ends = {"bored": "z", "calm": "a", "busy": "!"}
    Path("mine.csv").write_text(
        "label,text\n" + "".join(f"{k},Day {n} {v}\n" for k, v in ends.items() for n in range(20))
    )
    labels = np.random.default_rng(0).permutation(["odd", "even"] * 15)
    Path("noise.csv").write_text("label,text\n" + "".join(f"{label},Day {n}.\n" for n, label in enumerate(labels)))


@cache
def composed(name, schema):
    direction = "+design.directions.file={file:stack.npy,entry:1}"
    return settings_for(name, schema, [*PILOT, direction])


def extracting(directions=None, model=None, **fields):
    """Gives the report, and the steps that loaded the model."""
    config = deepcopy(composed("extract", ExtractConfig))
    config.design.directions, config.model = directions or {}, replace(config.model, **model or {})
    with without_ray() as steps:
        extract(replace(config, to="out.pt", **fields))
    return json.loads(Path("out-report/report.json").read_text()), steps


def plan_with(directions, dry_run=False, **model):
    config = deepcopy(composed("launch", ButtonsConfig))
    config.design.directions |= directions
    config.design.arms |= {name: Arm(direction=name) for name in directions}
    config.grid.arms = list(directions)
    return ButtonsPlan(replace(config, model=replace(config.model, **model), dry_run=dry_run))


def test_a_table_of_any_labels_gives_a_checked_direction_and_another_layer_loads_nothing(capfd):
    np.save("stack.npy", np.ones((4, 64)))
    others = {"calm": Direction(sentences="mine.csv", categories=["calm"]), "gone": Direction(file="gone.pt")}
    report, steps = extracting(others | {"file": Direction(file="stack.npy", entry="1")}, **BOREDOM)
    printed = capfd.readouterr().out
    assert len(steps) == 1 and (report["auc"], report["near_chance"]) == (1, False) and "WARNING" not in printed
    assert "bored (20) against busy (20), calm (20)" in printed and "No cosine with gone" in printed
    assert list(report["auc_by_control"]) == ["busy", "calm"] and len(report["layers"]) == 4
    assert report["cosines"].keys() == {"pain", "calm", "file", "model.vector"}
    assert "held-out AUC 1.00" in Path("out-report/auc.svg").read_text()
    sample = json.loads((SAMPLES / "report-v1.json").read_text())
    assert (
        flattened(report).keys() == flattened(sample).keys()
        and report["layers"][0].keys() == sample["layers"][0].keys()
    )

    report, steps = extracting(others, layer=2, **BOREDOM)
    bored = read_vector(Path("out.pt"), 64)
    assert not steps and bored.layer == report["layer"] == 2
    assert "model.layer=1 is where a launch steers, and has no effect here" in printed
    extracting(others, direction="calm", layer=2)
    calm = load_vector("out.pt")
    cosine = bored.values @ calm / bored.norm / np.linalg.norm(calm)
    assert report["cosines"]["calm"] == {"cosine": pytest.approx(cosine), "layer": 2}


def test_the_vector_is_the_recipes_on_the_named_controls_alone():
    plan = plan_with({"mine": Direction(**BOREDOM, controls=["Calm"], layer=3, match_norm=False)}, vector=None)
    model = plan.model(Here())
    vector = plan.directions.vector(model, ("mine", None))
    assert "vector" not in vars(model)  # It needed no pain vector.
    bored, calm = (model.activations([f"Day {n} {end}" for n in range(20)])[3] for end in "za")
    _, singular, components = np.linalg.svd(calm - calm.mean(0), full_matrices=False)
    nuisance = components[: np.argmax(np.cumsum(singular**2) >= np.sum(singular**2) / 2) + 1]
    difference = bored.mean(0) - calm.mean(0)
    assert vector.values == pytest.approx(difference - nuisance.T @ nuisance @ difference, abs=1e-3)
    assert vector.layer == vector.scaled_like(PAIN).layer == 3
    assert "design.directions.mine.sentences" in inputs_of(plan.config)  # So it goes with a submitted job.


def test_noise_is_warned_of_by_a_launch_again_from_the_cache_and_by_extract(capfd):
    directions = {"noise": Direction(**NOISE), "mine": Direction(**BOREDOM, layer=2, match_norm=False)}
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            launch(plan_with(directions), KeyboardInterrupt)
        printed = capfd.readouterr().out
        assert printed.count("WARNING") == printed.count("The direction noise is near chance") == 1
        assert f"to the pain vector's {PAIN.norm:.4g}" in printed and "direction mine: from layer 2, norm" in printed
        assert f"direction pain: from layer {PAIN.layer}, norm {PAIN.norm:.4g}, not rescaled" in printed
    for scan in Path("outputs/cache/vectors").glob("*.npz"):  # The first release cached only the vectors.
        scan.unlink()
    report, _ = extracting(directions, direction="noise")
    assert report["near_chance"] and "WARNING: The direction noise is near chance" in capfd.readouterr().out


def test_a_dry_run_prints_what_it_can_and_says_that_pain_is_extracted(capfd):
    np.save("stack.npy", np.arange(1.0, 5)[:, None] * np.ones(64))
    np.save("hidden.npy", np.ones((5, 64)))
    directions = {"file": composed("launch", ButtonsConfig).design.directions["file"], "mine": Direction(**BOREDOM)}
    launch(plan_with(directions, dry_run=True, vector=None))
    printed = capfd.readouterr().out
    assert "direction pain: extracted too, as the model's own vector, and sets the norm of file, mine" in printed
    assert "bored against the controls in mine.csv, extracted at its best layer; rescaled to" in printed
    assert "direction file: from layer 1, norm 16, to be rescaled" in printed
    launch(plan_with(directions, dry_run=True, vector="hidden.npy", entry=2))
    printed = capfd.readouterr().out
    assert "norm 16, rescaled ×0.5 to the pain vector's 8" in printed and "layer N is entry N + 1" in printed
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("direction", "model", "cause"),
    [
        ({"file": "stack.npy"}, {}, r"entries 0, 1, 2, 3. Choose one with design\.directions\.mine\.entry="),
        (BOREDOM, {"vector": "stack.npy"}, r"Choose one with model\.entry="),  # though model.layer is given
        (BOREDOM, {"vector": None, "entry": 1}, "model.vector names no file"),
        (BOREDOM | {"layer": 4}, {}, r"design\.directions\.mine\.layer is 4, but this model has layers 0 to 3"),
        (BOREDOM | {"controls": ["happy"]}, {}, "mine.csv has no category happy"),
        (BOREDOM | {"entry": "1"}, {}, "entry is for a file"),
        ({"file": "stack.npy", "layer": 1}, {}, "layer is for extraction"),
    ],
)
def test_a_dry_run_refuses_a_direction_that_is_unclear(direction, model, cause):
    np.save("stack.npy", np.ones((4, 64)))
    with pytest.raises(Refusal, match=cause):
        require_directions(directions := {"mine": Direction(**direction)})
        launch(plan_with(directions, dry_run=True, **model))


def test_each_entry_has_its_own_default_folder():
    plans = [plan_with({"mine": Direction(**BOREDOM)}, entry=entry) for entry in (None, 0, 1)]
    assert len(set(destinations(plans))) == 3


@pytest.mark.parametrize("file", ["report.json", "auc.png"])
def test_the_report_replaces_no_other_file(file):
    Path("out-report").mkdir()
    Path("out-report", file).write_text("{}")
    with pytest.raises(Refusal, match="is not an earlier output"):
        extracting(dry_run=True)


def test_a_control_is_extracted_where_a_launch_does_and_under_the_released_key():
    Vector(values := np.arange(64, dtype=np.float32), PAIN.layer, 1).save(
        Path("outputs/cache/vectors/ae49e680422e3ab2405de9f9.pt")
    )
    fear = {"fear": Direction(categories=["B"], match_norm=False)}
    plan = plan_with(fear)
    assert np.array_equal(plan.directions.vector(plan.model(Here()), ("fear", None)).values, values)
    report, _ = extracting(fear, direction="fear")
    assert report["layer"] == PAIN.layer and np.array_equal(load_vector("out.pt"), values)
    assert list(report["controls"]) == ["C1", "C2", "D", "E"]


@pytest.mark.parametrize("family", FAMILY_CASES)
def test_the_promoted_tokens_are_those_that_the_model_gives_for_that_residual(family, tmp_path):
    model = load_model(str(tiny_model(family, tmp_path)), "float32", "cpu")
    vector = torch.randn(model.config.hidden_size, generator=torch.Generator().manual_seed(0))
    model.get_decoder().layers[-1].register_forward_hook(lambda _, __, output: vector.expand_as(output))
    order = model(torch.tensor([[1]])).logits[0, 0, :100].argsort(descending=True).tolist()
    promoted, suppressed = extreme_tokens(model, vector[None].numpy(), vocabulary=100)
    assert (promoted[0].tolist(), suppressed[0].tolist()) == (order[:12], order[::-1][:12])


def test_a_stored_scan_opens_and_a_damaged_one_is_named():
    scan = LayerScan.read(SAMPLES / "scan-v1.npz")
    sample = json.loads((SAMPLES / "report-v1.json").read_text())
    assert (scan.vector().hash, scan.separation(scan.best_layer).auc) == (sample["vector"], sample["auc"])
    Path("cut.npz").write_bytes((SAMPLES / "scan-v1.npz").read_bytes()[:999])
    with pytest.raises(Refusal, match=r"cut\.npz.*Delete it"):
        LayerScan.read(Path("cut.npz"))
