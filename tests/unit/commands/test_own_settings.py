"""Each command shows the settings that it uses, and still accepts those that it took in the first release."""

import json
import signal
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from jobs.shared import command, keys
from jobs.shared.settings import settings_for
from jobs.shared.values import require_limits
from pain_cluster.errors import Refusal
from pain_cluster.results.identity import flattened

SCHEMAS = {
    "launch": "LaunchConfig",
    "extract": "ExtractConfig",
    "finetune": "FinetuneCommand",
    "fetch": "FetchConfig",
    "calibrate": "CalibrateConfig",
    "verify": "VerifyConfig",
    "bench": "BenchConfig",
    "saw": "BulkConfig",
    "games": "GamesConfig",
    "serve": "ServeConfig",
    "report": "ReportConfig",
    "compare": "CompareConfig",
    "export": "ExportConfig",
    "generate": "GenerateCommand",
    "probe": "ProbeCommand",
}
RELEASED = json.loads((Path(__file__).parents[2] / "data" / "released-keys.json").read_text())


def schema_of(name):
    return getattr(import_module(f"jobs.{name}"), SCHEMAS[name])


@pytest.fixture
def printed(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as ending:
            command.run(name, "What it does.", schema_of(name), "nothing:at_all")
        assert not ending.value.code
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("name", SCHEMAS)
def test_help_gives_each_own_key_a_default_and_a_meaning(printed, name):
    text = " ".join(printed(name, "--help").out.split())
    for key, declared in keys.own_keys(schema_of(name)).items():
        assert f" {key}=" in text and declared.metadata["description"] in text, key


def test_help_shows_defaults_presets_and_what_is_required(printed):
    launch, export = (" ".join(printed(name, "-h").out.split()) for name in ("launch", "export"))
    assert "cluster.attempts=3 " in launch and "grid.seeds=2 " in launch and "controls, demo, full" in launch
    assert "(required)" not in launch and "to= the file to write (required)" in export


def test_a_command_shows_only_what_it_uses(printed):
    shown = yaml.safe_load(printed("extract", "--cfg").out)
    assert not shown.keys() & {"grid", "engine", "out", "strength", "workers"}
    assert not shown["model"].keys() & {"finetune", "layer", "adapter"}
    assert len(flattened(shown)) <= 40 and "grid." not in printed("saw", "--help").out


@pytest.mark.parametrize(
    ("name", "without_effect", "with_effect"),
    [
        ("extract", "out=x grid=full strength=2 engine=reference model.layer=3", "model=qwen7b to=x.pt"),
        ("fetch", "out=x grid.seeds=3", "materials=paper weights=false"),
        ("finetune", "model.vector=paper out=x", "model=qwen7b workers=2 model.finetune.epochs=1"),
        ("saw", "strength=2 materials.chats=mine.csv", "saw.samples=3 out=x engine=reference"),
        ("serve", "out=x workers=2", "port=0"),
        ("verify", "engine=reference", "engine.batch_size=4 out=x"),
        ("generate", "grid.arms=[a] design.arms.pain_off.turns=2", "strength=2 +design.arms.mine.direction=pain"),
        ("probe", "strength=2 +design.arms.mine.direction=pain", "texts=a.txt +design.directions.mine.file=a.pt"),
        ("launch", "", "strength=2 +design.arms.mine.direction=pain"),
    ],
)
def test_a_key_without_effect_is_said_to_have_none(printed, name, without_effect, with_effect):
    notes = printed(name, *with_effect.split(), *without_effect.split(), "--cfg").err.splitlines()
    given = [override.partition("=")[0].lstrip("+") for override in without_effect.split()]
    assert notes == [f"Note: {key} has no effect in jobs.{name}." for key in given]


@pytest.mark.parametrize("name", RELEASED)
def test_every_key_of_the_first_release_is_accepted(name):
    accepted = {key for key, _ in keys._keys(keys.accepted(schema_of(name)))}
    assert RELEASED[name] and not set(RELEASED[name]) - accepted


@pytest.mark.parametrize(
    ("group", "change", "message"),
    [
        ("engine", {"attention": "TRITON_ATN"}, "Did you mean 'TRITON_ATTN'"),
        ("engine", {"gpu_memory": 2}, "engine.gpu_memory must be at most 1"),
        ("model", {"dtype": "int8"}, "model.dtype: 'int8' is unknown"),
        ("cluster", {"attempts": 0}, "cluster.attempts must be above 0"),
    ],
)
def test_settings_that_a_program_builds_are_checked_too(group, change, message):
    config = settings_for("launch", schema_of("launch"), [])
    require_limits(config)
    with pytest.raises(Refusal, match=message):
        require_limits(replace(config, **{group: replace(getattr(config, group), **change)}))
