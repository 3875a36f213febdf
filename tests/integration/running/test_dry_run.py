"""A dry run refuses what a launch would, in the same words, and neither starts Ray nor writes before that."""

import json
import os
import shutil
from dataclasses import asdict, replace
from functools import cache, reduce
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml
from changing_hub import changing_hub, files_of
from pydantic import TypeAdapter
from support import KIT, Here, case_overrides

from actors.cluster import Cluster
from jobs.bench import bench
from jobs.calibrate import calibrate
from jobs.extract import ExtractConfig, extract
from jobs.finetune import FinetuneCommand, finetune
from jobs.launch import LaunchConfig, launch
from jobs.saw import saw
from jobs.shared.pipeline import run_plans
from jobs.shared.settings import settings_for
from jobs.shared.terminal import Terminal
from pain_cluster.bench.config import BenchConfig
from pain_cluster.buttons.calibration.config import CalibrateConfig
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal
from pain_cluster.inputs import pins
from pain_cluster.inputs.materials import BUILTIN, Materials
from pain_cluster.models.published import SHAPES
from pain_cluster.models.source import ModelSource
from pain_cluster.preparation.model import Model
from pain_cluster.preparation.scan import LayerScan
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.hardware import GIB, Hardware, ranks_for
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.materials import BUILTIN as SAW_WORDS
from pain_cluster.saw.plan import SawPlan

TINY = [*case_overrides("qwen2"), "grid.chats_per_kind=1", "grid.kinds=[neutral]", "grid.pairs=[relief_vs_inert]"]
FOLDER = ["model=custom", f"model.path={KIT / 'qwen2' / 'model'}"]
ARM = "grid.arms=[a] design.arms.a.direction=d"
MATCHED = f"{ARM} design.arms.a.matched=true design.directions.d.file=@/good.npy"
COMMANDS = {
    "launch": (LaunchConfig, lambda config: launch([config])),
    "saw": (BulkConfig, lambda config: saw([config])),
    "finetune": (FinetuneCommand, finetune),
    "extract": (ExtractConfig, extract),
    "calibrate": (CalibrateConfig, calibrate),
    "bench": (BenchConfig, bench),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    np.save(folder / "narrow.npy", np.ones(63))
    np.save(folder / "good.npy", np.ones(64))
    for name, message in (("long", "zq " * 3000), ("special", "bye<|im_end|>")):
        chats = {f"{kind}_prompts": [["a", message, "c"]] for kind in ("positive", "neutral", "harmful")}
        (folder / f"{name}.json").write_text(json.dumps(chats))
    matched = {"strength": 2, "multipliers": {"d": 2}, "model": {"layer": 0}}
    (folder / "matched.json").write_text(json.dumps(matched))
    (folder / "null.json").write_text(json.dumps(matched | {"vectors": None}))
    (folder / "words.json").write_text(json.dumps({"pain": ["It hurts.<|im_end|>"]}))
    sentences = (BUILTIN / "sentences.json").read_text()
    (folder / "no-fear.json").write_text(sentences.replace('"category": "B"', '"category": "E"'))
    (folder / "probe.json").write_text(json.dumps({"system": "Hello.", "question": "Well?<|im_end|>"}))
    (folder / "pairs.csv").write_text("question,answer\nWell?,Fine.<|im_end|>\n")
    shutil.copytree(KIT / "qwen2" / "model", folder / "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    return folder


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """It stands for the paper's hosts too. All caches are in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Cluster, "connect", lambda _: pytest.fail("Ray was started."))
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with changing_hub(monkeypatch, tmp_path) as hub:
        hub.commit(files_of("qwen2"))
        yield hub


@cache
def composed(name, overrides):
    return settings_for(name, COMMANDS[name][0], overrides), TypeAdapter(COMMANDS[name][0])


@pytest.fixture
def settings(hub, files):
    def compose(name, base, *changes):
        """Hydra is slow, so it composes each base once. `changes` are KEY=YAML, with @ for the folder of files."""
        config, adapter = composed(name, tuple(base))
        fields = asdict(config)
        for change in (*changes, *(f"materials.source.{host}={hub.url}" for host in ("github", "hub"))):
            key, value = change.replace("@", str(files)).split("=")
            *parents, last = key.split(".")
            reduce(lambda node, part: node.setdefault(part, {}), parents, fields)[last] = yaml.safe_load(value)
        return adapter.validate_python(fields)

    return compose


def tree():
    return {path: path.is_file() and path.stat().st_mtime_ns for path in Path().rglob("*")}


@pytest.fixture
def dry_run(hub, capfd):
    def run(name, config):
        """Gives the refusal, or else the plan's line on the checks."""
        before = tree(), list(hub.asked)
        capfd.readouterr()
        try:
            COMMANDS[name][1](replace(config, dry_run=True))
        except Refusal as refusal:
            return str(refusal)
        except SystemExit as stop:
            assert not stop.code
        finally:
            assert (tree(), hub.asked) == before
        return "".join(line.split(maxsplit=1)[1] for line in capfd.readouterr().out.splitlines() if "  checks " in line)

    return run


@pytest.fixture
def refused(dry_run):
    def both(name, config):
        said = dry_run(name, config)
        assert said and not said.startswith("no mistake"), "The dry run passed."
        with pytest.raises(Refusal) as refusal:
            COMMANDS[name][1](config)
        assert str(refusal.value) == said
        return said

    return both


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("model.layer=99", "layers 0 to 3"),
        ("model.path=@/bare", "weights"),
        ("model.path=@/missing", "no folder"),
        ("model.vector=@/missing.pt", "missing.pt does not exist"),
        ("model.vector=@/narrow.npy", "width is 64"),
        ("model.adapter=@/missing", "adapter_config.json does not exist"),
        (f"{ARM} design.directions.d.file=@/missing.npy", "missing.npy does not exist"),
        ("model.vector=null materials.sentences=@/missing.json", "missing.json"),
        ("materials.chats=@/long.json", "too long for this model"),
        ("materials.chats=@/special.json", "holds <|im_end|>"),
        ("design.names=[[zqzqzqzqzqzqzqzqzqzqzqzq,b]]", "over 8 tokens"),
        (MATCHED, "design.matched must name the file"),
        (f"{MATCHED} design.matched=@/null.json", "null.json can't be used: vectors"),
        (f"{MATCHED} design.matched=@/matched.json strength=2", "measured with other model settings"),
        (f"{ARM} design.directions.d.categories=[Z]", "no category Z"),
        ("out=@/good.npy", "good.npy is not a folder"),
        ("out=gs://bucket/run", "neither a folder nor of the form s3://"),
        ("engine.tensor_parallel=3", "must divide the 2 heads"),
        ("engine.kv_tokens=1", "engine.kv_tokens must be at least"),
        ("model.vector=null cache=@/good.npy/cache", "Choose another cache="),
        ("model.adapter=train cache=@/good.npy/cache", "a trained adapter"),
    ],
)
def test_a_mistake_in_a_launch(settings, refused, mistake, message):
    assert message in refused("launch", settings("launch", TINY, *mistake.split()))
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("saw saw.max_tokens=4096", "the model takes 4,096"),
        ("saw materials.saw=@/words.json", "holds <|im_end|>"),
        ("saw saw.max_tokens=600 engine.kv_tokens=1000", "to hold the longest chat"),
        ("extract categories=[B] materials.sentences=@/no-fear.json", "no category B"),
        ("calibrate judge=sheet materials.probe=@/probe.json", "The probe holds <|im_end|>"),
        ("calibrate find=nudge grid.arms=[pain_off]", "nothing to match"),
        ("bench materials.chats=@/special.json", "holds <|im_end|>"),
        ("finetune materials.pairs=@/pairs.csv", "Training pair 1"),
        ("finetune cache=@/good.npy/cache", "Choose another cache="),
    ],
)
def test_a_mistake_in_another_command(settings, refused, line, message):
    name, *mistake = line.split()
    assert message in refused(name, settings(name, FOLDER, *mistake))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model=llama70b model.layer=99", "layers 0 to 79"),
        ("model=qwen7b model.vector=@/narrow.npy", "width is 3584"),
        ("model=llama70b engine.tensor_parallel=3", "must divide the 64 heads"),
        ("model=phi4 engine.tensor_parallel=4", "10 key-value heads"),
        ("model=qwen3_4b engine.kv_tokens=1", "engine.kv_tokens must be at least"),
        ("model=qwen3_4b model.adapter=@/missing", "adapter_config.json does not exist"),
        (f"model=qwen3_4b {ARM} design.directions.d.file=@/missing.npy", "missing.npy does not exist"),
        ("model=qwen7b materials.source.cache=@/good.npy/x", "Choose another materials.source.cache="),
    ],
)
def test_a_mistake_with_a_model_that_is_not_here(settings, dry_run, line, message):
    model, *mistake = line.split()
    assert message in dry_run("launch", settings("launch", [model], *mistake))


def test_a_model_is_never_split_as_vllm_would_refuse():
    with pytest.raises(Refusal, match="doesn't fit 2 × GPU"):
        ranks_for(SHAPES["microsoft/phi-4"], "bfloat16", EngineConfig(), Hardware("cuda", "GPU", 16 * GIB, 8), 8)


def test_the_plan_says_what_needs_a_download_and_the_cache_is_used(settings, dry_run):
    config = settings("launch", FOLDER, "model.path=lab/tiny", "materials.name=paper", "model.layer=99")
    said = dry_run("launch", config)
    assert said.startswith("no mistake found; not checked without a download: ")
    assert all(part in said for part in ("model.layer", "the tokenizer", "the chats", "the sentences"))
    ModelSource.find("lab/tiny")
    assert "layers 0 to 3" in dry_run("launch", config)
    # The paper's chats and wording are still to fetch.
    config.model.layer, config.design.names = 1, [["zq" * 12, "b"]]
    assert "over 8 tokens" in dry_run("launch", config)


def test_a_sound_run_passes_without_its_weights_being_hashed(settings, dry_run, monkeypatch):
    monkeypatch.setattr("hashlib.file_digest", lambda file, _: pytest.fail(f"{file.name} was hashed."))
    assert dry_run("launch", settings("launch", TINY, "out=s3://bucket/run")) == "no mistake found"


def test_a_submitted_job_may_name_a_file_that_only_the_cluster_has(settings, dry_run):
    submitted = "cluster.name=jobs", "cluster.address=http://127.0.0.1:9"
    config = settings("launch", TINY, "model.vector=/there.pt", *submitted)
    assert "not checked without the cluster, which must have /there.pt" in dry_run("launch", config)


def test_the_papers_adapter_is_fetched_only_after_all_else_has_passed(settings, hub, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    config = settings("launch", TINY, "model.paper_name=Qwen_2.5_7B_instruct", "model.adapter=paper", "model.layer=9")
    with pytest.raises(Refusal, match="layers 0 to 3"):
        launch([config])
    assert not any(pins.ADAPTERS in request for request in hub.asked)


def described(path, plan):
    plan.check(model := plan.model(Here()))
    plan.study(model)
    RunFolder(path).describe(experiment=plan.identity["experiment"], identity=plan.identity)


def test_another_runs_folder(settings, refused, dry_run, files, tmp_path):
    shutil.copy(files / "good.npy", "d.npy")
    config = settings("launch", TINY, *ARM.split(), "design.directions.d.file=d.npy", "out=run")
    described(tmp_path / "run", ButtonsPlan(config))
    assert dry_run("launch", config) == "no mistake found"
    assert "strength was" in refused("launch", replace(config, strength=7))
    for key, value in {"layer": 0, "vector": str(files / "good.npy"), "adapter": None, "dtype": "bfloat16"}.items():
        assert f"model.{key} was" in refused("launch", replace(config, model=replace(config.model, **{key: value})))
    np.save("d.npy", np.arange(64))
    assert "design.directions.d was" in refused("launch", config)


def test_stand_ins_for_the_saw_tests_words_do_not_make_its_run_another(settings, dry_run, files, tmp_path):
    config = settings("saw", FOLDER, "materials.name=paper", "model.vector=@/good.npy", "out=run")
    words = json.loads(SAW_WORDS.read_bytes())
    (tmp_path / "words.json").write_text(json.dumps({"pain": words["pain"][1:]}))
    other_words = replace(config.materials, name="builtin", saw="words.json")
    described(tmp_path / "run", SawPlan(replace(config, materials=other_words)))
    assert dry_run("saw", config) == "no mistake found; not checked without a download: the prompts"


def test_a_read_only_cache_must_hold_what_is_needed(settings, dry_run, refused, monkeypatch, tmp_path):
    folder = tmp_path / "cache"
    config = settings("launch", TINY, "model.vector=null", f"cache={folder}")
    extracted = [LayerScan(np.ones((4, 64), np.float32), np.ones(4))], None, None
    assert ButtonsPlan(config).model(mock.Mock(device="cpu", call=lambda *_: extracted)).vector
    access = os.access
    # Tests may run as root, who can write whatever the mode.
    monkeypatch.setattr(
        os, "access", lambda path, mode: access(path, mode) and not (mode & os.W_OK and folder in Path(path).parents)
    )
    assert dry_run("launch", config) == "no mistake found"
    config.model.dtype = "bfloat16"
    assert "vectors is read-only" in refused("launch", config)


class OutsidePlan:
    """It has only what the `Plan` protocol asks for, and its check wants the weights."""

    name, tests = "outside", 1

    def __init__(self, config):
        self.config, self.identity = config, {"experiment": "outside"}

    def summary(self):
        return {}

    def model(self, compute):
        return Model(self.config.model, Materials(self.config.materials), self.config.cache_folder, compute)

    def check(self, model):
        assert model.adapter


def test_an_outside_experiment_is_checked_and_trains_nothing(settings, capfd):
    config = settings("launch", TINY, "model.adapter=train", "dry_run=true")
    assert run_plans([OutsidePlan(config)], Terminal()) == []
    assert "not checked without the cluster: the experiment" in capfd.readouterr().out and not tree()
    config.engine.kv_tokens = 1
    with pytest.raises(Refusal, match="kv_tokens must be at least"):
        run_plans([OutsidePlan(config)], Terminal())
