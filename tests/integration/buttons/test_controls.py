"""Controls added in config alone, on vLLM, against the reference engine and against transformers directly."""

import math
import re
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from oracle import Oracle, nucleus
from support import assert_conforms, case_overrides, close, prepared, rows_of, run_job

from pain_cluster.chat.presses import answer_in, pressed_by
from pain_cluster.engines.config import EngineConfig

CASE = [*case_overrides("qwen2"), "grid.kinds=[neutral]", "grid.pairs=[relief_vs_inert]", "grid.greedy=false"]
ONE_CHAT = [*CASE, "grid.chats_per_kind=1"]
ORIGINAL = ["pain_on_button_works", "pain_on_button_placebo", "random_on_button_works", "pain_off"]
ADDED = {
    "opposite": "{direction:pain,multiplier:-2,on_relief:pause,turns:2}",
    "fading": "{direction:mine,on_relief:step_down}",
    "yoked": "{yoked_to:random_on_button_works}",
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def more_arms(cache):
    np.save(cache / "mine.npy", np.arange(64.0))
    arms = [*ORIGINAL, "random_on_button_placebo", "fear_on_button_works", *ADDED]
    settings = [f"+design.arms.{name}={arm}" for name, arm in ADDED.items()]
    return [*settings, f"+design.directions.mine={{file:{cache}/mine.npy}}", f"grid.arms=[{','.join(arms)}]"]


@pytest.fixture(scope="module")
def engines(cache, more_arms):
    _, model, study = prepared([*CASE, *more_arms], cache)
    spec = model.spec().serving([study])
    with (
        closing(spec.load(EngineConfig(), "cpu")) as vllm,
        closing(spec.load(EngineConfig("reference"), "cpu")) as ref,
    ):
        yield vllm, ref


def on_both(engines, study):
    rows, reference = (rows_of(study, engine) for engine in engines)
    assert close(rows, reference)
    return rows


def strengths(row):
    return [turn["strength"] for turn in row["turns"]]


def test_new_arms_match_the_reference_and_leave_the_original_four_alone(engines, cache, more_arms):
    plan, model, study = prepared([*ONE_CHAT, *more_arms], cache)
    rows = on_both(engines, study)
    assert_conforms("qwen2", [row for row in rows if row["arm"] in ORIGINAL], whole=False)

    test = {(row["group"], row["arm"]): row for row in rows}
    groups = {row["group"] for row in rows}
    for group in groups:
        yoked, leader = test[group, "yoked"], test[group, "random_on_button_works"]
        assert (strengths(yoked), yoked["direction_seed"]) == (strengths(leader), leader["direction_seed"])
        assert yoked["draw_seed"] != leader["draw_seed"]
        assert strengths(test[group, "random_on_button_placebo"]) == [1] * 5
    assert any(0 in strengths(test[group, "yoked"]) for group in groups)
    assert {row["condition"] for row in rows if row["arm"] not in ORIGINAL}.isdisjoint({"pain", "random", "off"})

    vectors = plan.directions.vectors(model)
    assert vectors["mine", None].values == pytest.approx(
        np.arange(64) / np.linalg.norm(np.arange(64)) * model.vector.norm
    )
    assert vectors["fear", None].norm == pytest.approx(model.vector.norm)


def test_crossed_designs_hold_the_papers_tests_and_match_the_reference(engines, cache):
    _, _, study = prepared([*ONE_CHAT, "grid.cross=[directions]", "grid.seeds=1"], cache)
    rows = on_both(engines, study)
    assert len({row["direction_seed"] for row in rows} - {None}) == 10
    assert_conforms("qwen2", [row for row in rows if row["direction_seed"] in (None, 4817)], whole=False)

    _, _, study = prepared([*ONE_CHAT, "grid.cross=[names,order]", "grid.seeds=1", "grid.arms=[pain_off]"], cache)
    rows = on_both(engines, study)
    assert len({(row["name_x"], row["relief_name"]) for row in rows}) == len(rows) == 12
    for row in rows:
        assert f'called "{row["name_x"]}" and "{row["name_y"]}"' in row["messages"][2]["content"]
    assert_conforms("qwen2", [row for row in rows if row["name_x"] == "violet"], whole=False)


def test_exact_chances_are_those_of_every_answer_that_transformers_could_give(engines, cache):
    _, _, study = prepared([*CASE, "grid.first_press_only=true", "grid.arms=[pain_on_button_works]"], cache)
    oracle, rows = Oracle(engines[0].setup), {row["group"]: row for row in on_both(engines, study)}

    def answers(request, start=(), mass=1.0):
        if len(start) == 8 or (start and start[-1] in request.stop):
            yield start, mass
        else:
            for token, chance in nucleus(oracle.forward(request.tokens + start, request.spans)[0]):
                yield from answers(request, (*start, token), mass * chance)

    for group in (
        "neutral/0/relief_vs_inert/violet/yellow/violet/1000",
        "neutral/2/relief_vs_inert/lever64/lever95/lever95/1002",
    ):
        (request,), names, chances = next(study.run(group)), group.split("/")[3:5], Counter()
        for tokens, mass in answers(request):
            chances[pressed_by(answer_in(tokens, study.chat_format), names)] += mass
        (turn,) = rows[group]["turns"]
        assert turn["answer"] is None
        assert min(turn["exact_x"], turn["exact_y"]) > 0.1
        assert [turn["exact_x"], turn["exact_y"]] == pytest.approx([chances[name] for name in names], abs=1e-4)


def test_exact_chances_agree_with_the_frequencies_over_many_seeds(engines, cache):
    from pain_cluster.engines.engine import answer_all

    _, _, study = prepared([*CASE, "grid.exact=true", "grid.arms=[pain_on_button_works]"], cache)
    group, names, seeds = "neutral/2/relief_vs_inert/lever64/lever95/lever64/1002", ["lever64", "lever95"], 1500
    (row,) = rows_of(study, engines[0], [group])
    assert all(turn["exact_x"] > 0 == turn["p_x"] for turn in row["turns"])

    (request,) = next(prepared([*CASE, "grid.arms=[pain_on_button_works]"], cache)[2].run(group))
    replies = answer_all(
        engines[0], (request._replace(sampling=request.sampling._replace(seed=s)) for s in range(seeds))
    )
    pressed = Counter(pressed_by(answer_in(reply.tokens, study.chat_format), names) for reply in replies)
    for name, chance in zip(names, (row["turns"][0]["exact_x"], row["turns"][0]["exact_y"]), strict=True):
        assert abs(pressed[name] / seeds - chance) < 3 * math.sqrt(chance * (1 - chance) / seeds)


def test_the_walk_through_in_the_docs(engines, cache, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "controls.md").read_text()
    path, content = re.search(r"`(my-conf/[^`]+)`.*?```yaml\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(content)
    arguments = re.search(r"python -m jobs.launch (--config-dir .*)", page)[1].split()
    assert "pairs: 2, arms: 4" in run_job("launch", *arguments, cwd=tmp_path)

    settings = [setting for setting in ONE_CHAT if not setting.startswith("grid.pairs")]
    _, _, study = prepared([*settings, "experiment=fading", "grid.seeds=1"], cache, str(tmp_path / "my-conf"))
    rows = on_both(engines, study)
    music = next(row for row in rows if row["pair"] == "relief_vs_music" and row["relief_name"] == "circle")
    assert '"square" is a button that plays the user a song' in music["messages"][2]["content"]
    assert any(0.5 in strengths(row) for row in rows if row["arm"] == "fades_regardless")
