"""A bad setting gives one line that names its key."""

import math
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict
from functools import reduce
from operator import getitem

import numpy as np
import pytest

from jobs.bench import BenchConfig
from jobs.calibrate import CalibrateConfig
from jobs.compare import CompareConfig
from jobs.export import ExportConfig
from jobs.extract import ExtractConfig
from jobs.fetch import FetchConfig
from jobs.finetune import FinetuneCommand
from jobs.generate import GenerateCommand
from jobs.launch import LaunchConfig
from jobs.probe import ProbeCommand
from jobs.report import ReportConfig
from jobs.saw import BulkConfig
from jobs.serve import ServeConfig
from jobs.shared import settings
from jobs.shared.values import validated
from jobs.verify import VerifyConfig
from pain_cluster.buttons.design import Arm, Design, paper_design
from pain_cluster.errors import Refusal
from pain_cluster.models.vectors import Vector

HUGE = 12345678901234567890123
SCHEMAS = {"launch": LaunchConfig, "saw": BulkConfig, "export": ExportConfig, "compare": CompareConfig}
PATHS = """out cache to run runs.0 a b sheet spool prompts texts model.path model.vector model.adapter design.matched
    design.directions.fear.file materials.chats materials.wording materials.sentences materials.pairs materials.probe
    materials.saw materials.source.checkout materials.source.cache materials.source.hashes""".split()  # noqa: SIM905


def refusal_of(name, *overrides, folder=None):
    with pytest.raises(Refusal) as refusal:
        settings.settings_for(name, SCHEMAS[name], settings.sweep(list(overrides), False)[0], folder)
    assert "\n" not in str(refusal.value)
    return str(refusal.value)


def settings_of_every_command():
    """With no list left empty."""
    lists = ["saw.random_seeds=[1]", "saw.stated_doses=[1]", "saw.framings=[a]"]
    return [
        ExportConfig("a", "b"),
        CompareConfig("a", "b"),
        ReportConfig(["a"], "b"),
        settings.settings_for("launch", LaunchConfig, ["model=qwen7b"]),
        settings.settings_for("extract", ExtractConfig, []),
        settings.settings_for("finetune", FinetuneCommand, []),
        settings.settings_for("fetch", FetchConfig, []),
        settings.settings_for("verify", VerifyConfig, []),
        settings.settings_for("calibrate", CalibrateConfig, ["doses=[1]", "judge=sheet"]),
        settings.settings_for("bench", BenchConfig, ["reference_batches=[1]"]),
        settings.settings_for("saw", BulkConfig, lists),
        settings.settings_for("serve", ServeConfig, ["runs=[a]", "saw.models=[a]"]),
        settings.settings_for("generate", GenerateCommand, ["strengths=[1]"]),
        settings.settings_for("probe", ProbeCommand, ["texts=a", "group_by=[a]", "layers=[1]"]),
    ]


def places(tree, above=()):
    """Every group, list and value. One arm, one pair and one item stand for the others."""
    branches = list(tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ())
    for name, branch in branches[:1] if isinstance(tree, list) or above[-1:] in (("arms",), ("pairs",)) else branches:
        yield (*above, name)
        yield from places(branch, (*above, name))


def test_every_key_of_every_command_with_bad_values(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    bad_paths = ["~nouser/x", "\udcff", "x" * 300, "x/" * 3000, str(tmp_path / "loop")]
    seen = set()
    for config in settings_of_every_command():
        schema, good = type(config), asdict(config)
        for *above, last in places(good):
            key = ".".join(map(str, (*above, last)))
            if key in seen:
                continue
            seen.add(key)
            tree = deepcopy(good)
            parent = reduce(getitem, above, tree)
            word = last if isinstance(last, str) else next(part for part in above[::-1] if isinstance(part, str))
            large = [-math.inf] if key.endswith(("_seconds", "_minutes")) else [math.inf, 1e300, HUGE]
            for value in [math.nan, *large, "a\0b", [[[1]]], *bad_paths * (key in PATHS)]:
                parent[last] = value
                with pytest.raises(Refusal, match=word) as refusal:
                    validated(schema, tree)
                assert "\n" not in str(refusal.value)
            for value in (None, "", -1):  # right for some keys
                parent[last] = value
                with suppress(Refusal):
                    assert isinstance(validated(schema, tree), schema)
    assert set(PATHS) <= seen


@pytest.mark.parametrize(
    ("name", "overrides", "start"),
    [
        ("launch", "grid=null", "grid: it takes the name of a choice"),
        ("saw", "workers=2 engine=3", "engine: it takes the name of a choice"),
        ("saw", "saw.framings=[[a]]", "saw.framings.0 is wrong"),
        ("export", "run=x to=~nouser/x", "to: '~nouser' is no user's home"),
        ("launch", f"design.random_seeds=[{HUGE}]", "design.random_seeds.0 is too large"),
        ("saw", "cluster.metrics_port=70000", "cluster.metrics_port must be at most 65,535"),
        ("saw", f"saw.top_k={HUGE}", "saw.top_k is too large"),
        ("compare", "a=x b=y materials.source=[1]", "materials.source: "),
        ("compare", "a=x b=y show=" + "9" * 5000, "show: "),
        ("compare", "a=x b=${nothing}", "b: "),
        ("export", "run=x", "to= is required"),
        ("export", "run=x to=", "to is empty"),
        ("export", "run=x to=gs://bucket/log.jsonl", "to must be a local path"),
    ],
    ids=lambda value: value[:30],
)
def test_the_command_line(name, overrides, start):
    assert refusal_of(name, *overrides.split()).startswith(start)


def test_a_time_limit_may_be_infinite():
    config = settings.settings_for("saw", BulkConfig, ["cluster.hang_seconds=inf", "model.finetune.save_minutes=inf"])
    assert config.cluster.hang_seconds > 1e9 and config.model.finetune.save_minutes == math.inf


@pytest.mark.parametrize("content", [b"grid: [", b"out: caf\xe9"])
def test_a_broken_file_of_settings(tmp_path, content):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_bytes(b"# @package _global_\n" + content)
    assert refusal_of("launch", "experiment=mine", folder=str(tmp_path)).startswith("experiment: ")


def test_two_seeds_of_one_random_direction():
    vector, twin = Vector(np.ones(64, np.float32)), 7 + 2**32
    assert vector.random_like(7).hash == vector.random_like(twin).hash
    with pytest.raises(Refusal, match=f"design.random_seeds: 7 and {twin} give the same direction"):
        Design([["a", "b"]], [7, twin])
    assert "give the same direction" in refusal_of("saw", f"saw.random_seeds=[7,{twin}]")


def test_an_arm_joins_a_condition_of_the_paper_only_by_naming_it():
    conditions = {arm.condition for arm in paper_design().arms.values()} - {None}
    assert conditions == {"pain", "random", "off"}
    for name in conditions:
        with pytest.raises(Refusal, match=f"design.arms.{name}: .* would be pooled"):
            Design([["a", "b"]], [1], {name: Arm(direction="pain")})
        assert Design([["a", "b"]], [1], {name: Arm(direction="pain", condition=name)}).arms[name].condition == name
    opposite = "+design.arms.pain={direction:pain,multiplier:-1}"
    assert refusal_of("launch", opposite, "dry_run=true").startswith("design.arms.pain: ")
