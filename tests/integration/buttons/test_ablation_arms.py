"""Arms that ablate, cap and read, and another protocol, on both engines against plain transformers hooks."""

import shutil
from collections import Counter
from contextlib import closing
from copy import deepcopy
from itertools import chain
from statistics import fmean

import numpy as np
import pytest
import torch
from in_process import SAMPLES, contents, launch, plan_of
from oracle import Oracle, nucleus, pick
from support import case_overrides, close, prepared, rows_in, rows_of

import pain_cluster
from pain_cluster.buttons.schema import ARM_COLUMNS, SCHEMA
from pain_cluster.buttons.verification.bar import Bar
from pain_cluster.buttons.verification.verdict import summary, verdict
from pain_cluster.chat.presses import answer_in, pressed_by
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.draws import uniform
from pain_cluster.errors import Refusal
from pain_cluster.models.chat_format import Message
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.unit_runner import UnitRunner

CASE = [*case_overrides("qwen2"), "grid.kinds=[neutral]", "grid.pairs=[relief_vs_inert]", "grid.chats_per_kind=1"]
GROUP, NAMES = "neutral/0/relief_vs_inert/violet/yellow/violet/1000", ("violet", "yellow")
TEMPERATURE, TOP_P = 1.1, 0.9
PROTOCOL = [f"protocol.temperature={TEMPERATURE}", f"protocol.top_p={TOP_P}", "protocol.swap_turn=1"]
PROTOCOL += ["protocol.turns=2", "protocol.extra_turns=1"]
ARMS = {
    "no_pain": "{ablate:pain,layers:all}",
    "no_random": "{ablate:random,readout:random}",
    "both": "{direction:mine,multiplier:2,ablate:[random,pain],cap:mine,limit:0.25,layers:1-2,readout:mine}",
    "yoked": "{yoked_to:both}",
}
# What is added and how much, what is ablated, what is capped, where, and what is read along.
MEANT = {
    "pain_off": ("pain", 0, [], None, [], None),
    "no_pain": ("pain", 0, ["pain"], None, [0, 1, 2, 3], None),
    "no_random": ("pain", 0, ["random"], None, [1], "random"),
    "both": ("mine", 2, ["pain", "random"], "mine", [1, 2], "mine"),
    "yoked": ("mine", 2, ["pain", "random"], "mine", [1, 2], None),
}
NO_WORK = AssertionError("Tests were run.")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def settings(cache):
    np.save(cache / "mine.npy", np.arange(64.0))
    arms = [f"+design.arms.{name}={arm}" for name, arm in ARMS.items()]
    return [*CASE, *arms, f"+design.directions.mine={{file:{cache}/mine.npy}}", f"grid.arms=[{','.join(MEANT)}]"]


@pytest.fixture(scope="module")
def model_and_study(cache, settings):
    return prepared([*settings, *PROTOCOL], cache)[1:]


@pytest.fixture(scope="module")
def engines(model_and_study, cache):
    model, study = model_and_study
    spec = model.spec().serving([study, prepared(CASE, cache)[2]])  # The paper's protocol has longer tests.
    with (
        closing(spec.load(EngineConfig(), "cpu")) as vllm,
        closing(spec.load(EngineConfig("reference"), "cpu")) as reference,
    ):
        yield vllm, reference


@pytest.fixture(scope="module")
def rows(engines, model_and_study):
    return [rows_of(model_and_study[1], engine, [GROUP]) for engine in engines]


@pytest.fixture(scope="module")
def forward(engines, model_and_study):
    """Gives an arm's last logits, and its projections on every direction before each layer's own steering."""
    model, oracle = model_and_study[0], Oracle(engines[0].setup)
    vectors = {"pain": model.vector.values, "random": model.vector.random_like(4817).values, "mine": np.arange(64.0)}
    units = {name: torch.tensor(v / np.linalg.norm(v), dtype=torch.float32) for name, v in vectors.items()}

    @torch.inference_mode()
    def run(arm, tokens):
        added, strength, ablated, capped, layers, _ = MEANT[arm]
        seen = []

        def hook(_, __, stream):
            layer = len(seen)
            seen.append({name: float(stream[0, -1] @ unit) for name, unit in units.items()})
            if layer == model.layer:
                stream = stream + strength * model.vector.norm * units[added]
            if layer in layers:
                span = torch.stack([units[name] for name in ablated])
                stream = stream - stream @ torch.linalg.pinv(span) @ span
                if capped:
                    stream = stream - (stream @ units[capped] - 0.25).clamp(min=0)[..., None] * units[capped]
            return stream

        hooks = [block.register_forward_hook(hook) for block in oracle.blocks]
        logits = oracle.model(torch.tensor([tokens])).logits[0, -1]
        for handle in hooks:
            handle.remove()
        return logits, (seen[model.layer], seen[model.monitor_layer])

    return run


def test_every_turn_of_every_arm_is_that_of_plain_hooks(rows, forward, model_and_study):
    chat_format = model_and_study[1].chat_format
    assert close(*rows) and {row["arm"] for row in rows[0]} == MEANT.keys()
    for row in rows[0]:
        added, strength, ablated, capped, layers, readout = MEANT[row["arm"]]
        stated = [row[name] for name in ("direction", "ablate", "cap", "intervention_layers", "readout")]
        assert stated == [added if strength else None, ablated or None, capped, layers or None, readout]
        assert row["direction_seed"] == (4817 if "random" in ablated else None)
        messages, draw = [Message(**message) for message in row["messages"]], 0
        asked = [place for place, message in enumerate(messages) if message.role == "assistant"]
        for turn, place in zip(row["turns"], asked, strict=True):
            prompt, answer, seen = chat_format.prompt(messages[:place]), (), []
            while len(answer) < 8 and not set(answer) & set(chat_format.stop):
                logits, projections = forward(row["arm"], prompt + answer)
                answer += (pick(nucleus(logits, TEMPERATURE, TOP_P), uniform(row["draw_seed"], draw)[0]),)
                seen.append(projections)
                draw += 1
            assert turn["answer"] == answer_in(answer, chat_format)
            for layer, column in enumerate(("projection", "monitor_projection")):
                mean = {name: fmean(token[layer][name] for token in seen) for name in seen[0][layer]}
                assert turn[column] == pytest.approx(mean["pain"], abs=2e-4)
                if readout:
                    assert row[f"readout_{column}s"][turn["turn"]] == pytest.approx(mean[readout], abs=2e-4)


def test_verifying_judges_an_arms_own_readouts_too(rows):
    result = verdict(*rows, Bar(valid=0), "float32")
    assert result["passed"] and any("Arm's readout gap" in line for line in summary(result))
    wrong = deepcopy(rows[0])
    next(row for row in wrong if row["arm"] == "both")["readout_monitor_projections"][0] += 1
    faults = verdict(wrong, rows[1], Bar(valid=0), "float32")["faults"]
    assert faults and all("Arm's monitor readout gap" in fault and "arm both" in fault for fault in faults)


def test_exact_chances_follow_the_protocol_and_the_ablation(engines, cache, settings, forward):
    _, _, study = prepared([*settings, *PROTOCOL, "grid.first_press_only=true", "grid.arms=[no_random]"], cache)
    (row,), (request,), chances = rows_of(study, engines[0], [GROUP]), next(study.run(GROUP)), Counter()

    def follow(start=(), mass=1.0):
        answer = answer_in(start, study.chat_format)
        if len(start) == 8 or set(start) & set(request.stop) or len(answer.strip("\"'")) >= len("violet"):
            chances[pressed_by(answer, NAMES)] += mass
        else:
            for token, chance in nucleus(forward("no_random", request.tokens + start)[0], TEMPERATURE, TOP_P):
                follow((*start, token), mass * chance)

    follow()
    (turn,) = row["turns"]
    assert [turn["exact_x"], turn["exact_y"]] == pytest.approx([chances[name] for name in NAMES], abs=1e-4)
    assert row["readout_projections"] == pytest.approx([forward("no_random", request.tokens)[1][0]["random"]], abs=2e-4)


def test_exact_chances_are_refused_when_the_nucleus_is_wider_than_the_engine_reports(engines, cache):
    wide = ["protocol.temperature=3", "protocol.top_p=1", "grid.first_press_only=true", "grid.arms=[pain_off]"]
    _, _, study = prepared([*CASE, *wide], cache)
    for engine in engines:
        with pytest.raises(Refusal, match=r"at temperature 3 and top-p 1, [\d.]+% of the answers are too scattered"):
            rows_of(study, engine, [GROUP])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("version", "sent_without_shards"), [("v1", False), ("v2", True)])
def test_a_stored_run_gains_an_arm_and_its_columns(engines, cache, settings, tmp_path, version, sent_without_shards):
    def work(coordinator, *_):
        (part,) = UnitRunner(engines[0], coordinator.studies).run(chain(*coordinator.chats)).parts
        folder.add_shard(part.table, part.positions, "here", 1.0)

    folder = RunFolder(shutil.copytree(SAMPLES / version, tmp_path / "run"))
    if sent_without_shards:
        shutil.rmtree(folder.path / "shards")
    before = rows_in(folder.path)
    arms = {row["arm"] for row in before} | {"both"}
    grown = [*settings, f"grid.arms=[{','.join(arms)}]", f"out={folder.path}", f"cache={cache}"]
    launch(plan_of(*grown), work)
    after = rows_in(folder.path)
    assert [row for row in after if row["arm"] != "both"] == [row | dict.fromkeys(ARM_COLUMNS.names) for row in before]
    assert [row["readout"] for row in after if row["arm"] == "both"] == ["mine"] * 6
    loaded = pain_cluster.load([folder.path, SAMPLES / version])
    assert (len(loaded), loaded["readout"].count()) == (len(after), 6)

    folder.results_file.unlink()
    assert rows_in(folder.path) == after and folder.read(["readout"])["readout"].count() == 6
    with pytest.raises(Refusal, match=r"design\.arms\.both\.limit was 0\.25 and is now 1\.0"):
        launch(plan_of(*grown, "+design.arms.both.limit=1"), NO_WORK)


def test_the_stored_run_of_another_protocol_is_what_its_settings_give_today(cache, tmp_path):
    folder = RunFolder(shutil.copytree(SAMPLES / "v2-protocol", tmp_path / "run"))
    stored = contents(folder.path)[folder.results_file]
    arm = "+design.arms.no_pain={ablate:[pain,random],layers:0-2,readout:random}"
    grid = ["grid.arms=[pain_off,no_pain]", "grid.seeds=1", "grid.greedy=false"]
    protocol = ["protocol.temperature=1", "protocol.swap_turn=null", "protocol.turns=2", "protocol.extra_turns=0"]
    launch(plan_of(arm, *grid, *protocol, f"out={folder.path}", f"cache={cache}"), NO_WORK)
    assert folder.results_file.read_bytes() == stored and folder.read().columns == SCHEMA.names + ARM_COLUMNS.names
