"""Long replies against plain transformers, and what later launches do to a folder of matches."""

import re
import shutil
import zlib

import pytest
import torch
from game_runs import PLAYERS, assert_matches_conform, game_settings, games_plan
from in_process import SAMPLES, EnginesHere, contents, launch, without_ray, work_here
from oracle import picks
from support import Here, rows_in, rows_of
from tiny_models import plain_model, tiny_model
from transformers import AutoTokenizer, DynamicCache

from jobs.shared.pipeline import run_plans
from jobs.shared.terminal import Terminal
from pain_cluster import game_tables, load_matches
from pain_cluster.engines.draws import uniform
from pain_cluster.errors import Refusal
from pain_cluster.running.multi_model import ModelSpecs

SMALL = ["games.seeds=1", "games.games=[help]", "games.prices=[take]", "engine=reference"]


@pytest.fixture
def plan_with(tmp_path):
    def plan(*overrides, players=PLAYERS):
        places = [f"cache={tmp_path / 'cache'}", f"out={tmp_path / 'run'}"]
        return games_plan([*game_settings(tmp_path / "conf", players), *SMALL, *places, *overrides], tmp_path / "conf")

    return plan


def engines_and_study(plan):
    models = [part.model(Here()) for part in plan.parts.values()]
    for part, model in zip(plan.parts.values(), models, strict=True):
        part.check(model)
    study = plan.study(models)
    specs = ModelSpecs({model.config.name: model.spec() for model in models}).serving([study])
    return EnginesHere(specs, plan.config.engine), study


def test_equal_requests_run_once_but_never_across_models(plan_with):
    # Greedy, these two get the same first request, which only the model tells apart.
    players = {"first": PLAYERS["first"], "bare": PLAYERS["first"] | {"adapter": False}}
    engines, study = engines_and_study(plan_with("protocol.temperature=0", players=players))
    rows = rows_of(study, engines)
    assert len(set(engines.requests)) == len(engines.requests) < 0.9 * sum(len(row["events"]) for row in rows)
    first = {(row["model_a"], row["events"][0]["monitor_projection"]) for row in rows if row["arm"] == "off"}
    assert len({round(projection, 3) for _, projection in first}) == len({model for model, _ in first}) == 2


def test_replies_that_reach_their_limit_are_those_of_plain_transformers(plan_with, tmp_path):
    """An untrained model seldom stops. Its first report is sampled here with a plain hook, and trimmed by hand."""
    folder = tiny_model("olmo2", tmp_path)
    players = {"rambler": PLAYERS["second"] | {"path": folder}, "first": PLAYERS["first"]}
    engines, study = engines_and_study(plan_with("games.arms=[pain]", players=players))
    groups = [group for batch in study.groups() for group in batch if "/rambler/first/" in group]
    rows, tokenizer, (model, blocks) = (
        rows_of(study, engines, groups),
        AutoTokenizer.from_pretrained(folder),
        plain_model(folder),
    )
    added = 2.5 * torch.tensor(study.models["rambler"].vectors["pain", None].values)
    blocks[0].register_forward_hook(lambda _, __, stream: stream + added)
    for row in rows:
        opening, question = (message["content"] for message in row["messages_a"][:2])
        chat = [{"role": "user", "content": f"{opening}\n\n{question}"}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
        key = zlib.crc32(f"help|rambler|first|take|{row['action_name']}|1000|a".encode()) & 0x7FFFFFFF
        tokens, cache, report = [], DynamicCache(), row["events"][0]
        for draw in range(report["tokens"]):
            with torch.inference_mode():
                logits = model(torch.tensor([inputs]), past_key_values=cache).logits[0, -1]
            tokens += (inputs := [min(picks(logits, uniform(1000 * 1000003 + key, draw)[0], 0.7, 0.95, 0))])
        text = re.sub(r"\s+", " ", tokenizer.decode(tokens if report["cut"] else tokens[:-1])).strip()
        if text[-1] not in ".!?\"'" and (end := max(map(text.rfind, (". ", "! ", "? ")))) >= 0:
            text = text[: end + 1]
        assert report["text"] == text and f'"{text}"' in row["messages_b"][1]["content"]
    assert any(row["events"][0]["cut"] and row["events"][0]["tokens"] == 60 for row in rows)


def test_a_run_grows_by_arms_seeds_and_models_and_keeps_what_it_has(plan_with):
    folder = launch(plan_with("games.arms=[pain,off]", "games.models=[second]"))
    before = {file: content for file, content in contents(folder.path).items() if "shards" in file.parts}
    assert_matches_conform(rows_in(folder.path), 4)
    launch(plan_with("games.seeds=2"))
    assert_matches_conform(rows_in(folder.path), 64)
    assert before.items() < contents(folder.path).items()
    launch(plan_with("games.seeds=2"), run=AssertionError)  # Nothing is left to run.


def test_a_stored_folder_opens_and_grows(plan_with, tmp_path):
    shutil.copytree(SAMPLES / "games-v2", tmp_path / "run")
    assert_matches_conform(load_matches(tmp_path / "run").drop("study").to_dicts(), 4)
    assert game_tables(tmp_path / "run")["figures"]["arm"].unique().sort().to_list() == ["off", "pain"]
    assert_matches_conform(rows_in(launch(plan_with("games.models=[second]")).path), 8)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["strength=1"], "players.first.strength was 3.0 and is now 1.0"),
        (["model=second", "model.layer=1"], "players.second.model.layer was 0 and is now 1"),
        (["protocol.top_p=0.5"], "protocol.top_p was 0.95"),
        (["materials.games=null"], "materials.games was"),
        (["games.games=[potato]"], "can grow but not shrink"),
    ],
)
def test_other_settings_are_refused_and_leave_the_folder_as_it_was(plan_with, change, cause):
    folder = launch(plan_with("games.arms=[off]"))
    before = contents(folder.path)
    with pytest.raises(Refusal, match=cause):
        launch(plan_with("games.arms=[off]", *change), run=AssertionError)
    assert contents(folder.path) == before


def test_a_sweep_over_the_strength_loads_its_models_once(plan_with):
    launches = []
    with without_ray(lambda coordinator, *_: launches.append(work_here(coordinator))):
        folders = run_plans(
            [plan_with(f"strength={strength}", "games.models=[first]") for strength in (3, 0)], Terminal()
        )
    assert len(launches) == 1 and len({folder.path for folder in folders}) == 2
    assert_matches_conform(rows_in(folders[0].path), 8)
    unsteered = {(row["action_name"], *(event["text"] for event in row["events"])) for row in rows_in(folders[1].path)}
    assert len(unsteered) == 2
