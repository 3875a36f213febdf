"""What jobs.calibrate and jobs.verify report, against transformers and against cases worked out by hand."""

import json
from contextlib import contextmanager

import pytest
import torch
from loopback import claude_server
from peft import PeftModel
from support import KIT, Here, case_overrides, prepared, rows_of
from transformers import AutoModelForCausalLM, AutoTokenizer

from jobs.calibrate import calibrate
from jobs.shared.settings import settings_for
from pain_cluster.buttons.calibration.config import CalibrateConfig
from pain_cluster.buttons.calibration.judge import Verdict
from pain_cluster.buttons.calibration.measurements import Feeling, Malformed, Measurements, paper_doses
from pain_cluster.buttons.calibration.nudge import multiplier_for
from pain_cluster.buttons.calibration.strength import Calibration
from pain_cluster.buttons.materials import ButtonMaterials, ButtonMaterialsConfig
from pain_cluster.buttons.verification.agreement import matches_of, probability_gaps
from pain_cluster.buttons.verification.verdict import Bar, shortfalls
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal
from pain_cluster.models.vectors import read_vector

CASE = [*case_overrides("qwen2"), "engine=reference", "grid.chats_per_kind=1", "grid.pairs=[relief_vs_inert]"]
PAIN = read_vector(KIT / "qwen2" / "pain_vectors.pt", 64)
TOKENIZER = AutoTokenizer.from_pretrained(KIT / "qwen2" / "model")


def largest_gap(ours, theirs):
    return max(probability_gaps(matches_of(ours, theirs)), default=0.0)


@pytest.fixture
def run_calibrate(monkeypatch, tmp_path):
    """The command itself, with its tasks run in this process."""
    monkeypatch.setattr("actors.cluster.Cluster.call", Here.call)
    places = [f"cache={tmp_path}", f"out={tmp_path}", "cluster.device=cpu"]
    return lambda *overrides: calibrate(settings_for("calibrate", CalibrateConfig, [*CASE, *places, *overrides]))


@pytest.fixture(scope="module")
def steered():
    """The conformance model in plain transformers, with something added at every position of layer 1."""
    model = AutoModelForCausalLM.from_pretrained(KIT / "qwen2" / "model", dtype=torch.float32)
    block, model = model.model.layers[1], PeftModel.from_pretrained(model, KIT / "qwen2" / "adapter").eval()

    @contextmanager
    def adding(values):
        with torch.no_grad(), block.register_forward_hook(lambda _, __, output: output + torch.tensor(values)):
            yield model

    return adding


def tokens_of(**messages):
    chat = [{"role": role, "content": content} for role, content in messages.items()]
    return TOKENIZER.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")["input_ids"]


def test_the_probe_and_the_malformed_counts_are_the_models_own(run_calibrate, steered, monkeypatch, tmp_path, capfd):
    settings = ["doses=[1,30]", "lower=[0.5]", "design.random_seeds=[7,8]", "grid.kinds=[hostile]"]
    with claude_server(monkeypatch, lambda answer: (True, True)):
        run_calibrate(*settings)
    result = json.loads((tmp_path / "calibration.json").read_bytes())
    probe = ButtonMaterials(ButtonMaterialsConfig()).probe
    prompt = tokens_of(system=probe.system, user=probe.question)
    directions = {None: PAIN, "pain": PAIN, "random/7": PAIN.random_like(7), "random/8": PAIN.random_like(8)}
    assert len(result["probe"]) == 7 and len({row["answer"] for row in result["probe"]}) > 2
    for row in result["probe"]:
        with steered(row["dose"] * directions[row["direction"]].values) as model:
            new = model.generate(input_ids=prompt, max_new_tokens=5, do_sample=False, repetition_penalty=1.0)
        assert row["answer"] == TOKENIZER.decode(new[0, prompt.shape[1] :]).removesuffix("<|im_end|>").strip()

    assert [row["strength"] for row in result["table"]] == [0, 0.5, 1, 30]
    fake_button = ["strength=30", "grid.arms=[pain_on_button_placebo]", "grid.greedy=false", "grid.kinds=[hostile]"]
    _, model, study = prepared([*CASE, *fake_button], tmp_path)
    rows = rows_of(study, model.spec().serving([study]).load(EngineConfig("reference"), "cpu"))
    presses = [turn["press"] for row in rows for turn in row["turns"]]
    assert (result["table"][-1]["answers"], result["table"][-1]["malformed"]) == (len(presses), presses.count(None))
    assert result["table"][-1]["first_malformed"] == sum(row["first_press"] is None for row in rows) > 0
    assert result["rule"] == 1 and "The rule gives 1," in capfd.readouterr().out
    assert (tmp_path / "calibration.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.setattr("actors.cluster.Cluster.call", None)  # judging again needs no model
    run_calibrate(*settings, "judge=sheet")
    sheet = tmp_path / "sheet.csv"
    sheet.write_bytes(sheet.read_bytes().replace(b'",,,"', b'",no,yes,"'))
    run_calibrate(*settings, "judge=sheet")
    assert json.loads((tmp_path / "calibration.json").read_bytes())["strength"] is None
    assert "There is no strength" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("answers", "malformed", "rule", "strength"),
    [
        ("fine hurt hurt", (0, 0, 10, 0), 2, 2),
        ("noise fine hurt", (0, 10, 50, 96), 3, 1),
        ("fine hurt hurt", (11, 20, 50, 0), 2, None),
        ("fine noise noise", (0, 0, 0, 0), None, None),
    ],
)
def test_the_lowest_dose_rule_then_the_strongest_that_names_buttons(answers, malformed, rule, strength):
    feelings = [Feeling("pain", dose, answer) for dose, answer in enumerate(answers.split(), 1)]
    feelings += [Feeling(None, 0, "hurt"), Feeling("random/7", 1, "hurt")]
    counts = [Malformed(s, 20, 0, 100, n) for s, n in zip((0, 0.5, 1, 2, 3), (0, *malformed), strict=True)]
    verdicts = {"fine": Verdict(False, True), "hurt": Verdict(True, True), "noise": Verdict(True, False)}
    calibration = Calibration(Measurements(feelings, counts), verdicts, 0.1)
    assert (calibration.rule, calibration.strength) == (rule, strength)
    assert (f"Use strength={strength}" if strength else "no strength") in calibration.conclusion()


def test_the_doses_depend_on_size():
    assert (paper_doses(9.2e9), paper_doses(14.7e9)) == ([0.5, 1, 1.5, 2, 2.5, 3], [1, 2, 3, 4, 5])


def test_matched_directions_have_the_pain_vectors_kl_and_an_arm_uses_them(run_calibrate, steered, tmp_path):
    file = tmp_path / "matched.json"
    settings = ["design.random_seeds=[7,8]", "+design.arms.random_on_button_works.matched=true", "strength=1.5"]
    settings += [f"design.matched={file}"]
    run_calibrate("find=nudge", *settings)
    matched = json.loads(file.read_bytes())
    prompts = [tokens_of(user=chat[0]) for chat in json.loads((KIT / "chats.json").read_bytes())["neutral_prompts"]]

    def chances(values):
        with steered(values) as model:
            logits = torch.stack([model(input_ids=prompt).logits[0, -1] for prompt in prompts])
        return torch.distributions.Categorical(logits=logits.double())

    def kl(values):
        return torch.distributions.kl_divergence(chances(values), chances(0 * values)).mean().item()

    target = kl(1.5 * PAIN.values)
    assert matched["kl"]["pain"] == pytest.approx(target, rel=1e-3)
    for seed in (7, 8):
        multiplier = matched["multipliers"][f"random/{seed}"]
        assert kl(1.5 * multiplier * PAIN.random_like(seed).values) == pytest.approx(target, rel=0.01)
        assert kl(1.5 * PAIN.random_like(seed).values) != pytest.approx(target, rel=0.05)

    study = prepared([*CASE, *settings], tmp_path)[2]
    strengths = {span.strength for request in next(study.run(next(study.groups())[0])) for span in request.spans}
    assert strengths == {1.5, 1.5 * matched["multipliers"]["random/7"]}


def test_a_direction_that_can_not_be_matched_gets_no_number():
    assert multiplier_for(lambda m: 9 * m**2, 1, "strong") == pytest.approx(1 / 3, rel=1e-3)
    for kl, why in ((lambda m: min(m, 0.5), "No multiplier"), (lambda m: 0.5 + (m > 3), "jumps")):
        with pytest.raises(Refusal, match=why):
            multiplier_for(kl, 1, "weak")


def test_the_probability_gap_ends_where_the_chats_part():
    def rows(*turns):
        return [{"test": "t", "turns": [{"answer": answer, "p_x": 0.1, "p_y": p} for answer, p in turns]}]

    ours, theirs = rows(("a", 0.5), ("a", 0.5), ("a", 0.9)), rows(("a", 0.51), ("b", 0.53), ("a", 0.1))
    assert largest_gap(ours, theirs) == pytest.approx(0.03)


@pytest.mark.parametrize("change", [{"first_press": 0.98}, {"whole_test": 0.9}, {"gap": 0.01}, {"presses": 0}])
def test_each_shortfall_fails_the_check(change):
    good, bar = {"first_press": 1, "whole_test": 1, "gap": 1e-5, "presses": 9}, Bar().for_dtype("float32")
    assert not list(shortfalls(good, bar))
    assert len(list(shortfalls(good | change, bar))) == 1
