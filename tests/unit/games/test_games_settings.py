"""What `jobs.games` makes of its settings and files, and what it refuses before any model loads."""

import json

import pytest
from game_runs import PLAYERS, game_settings, games_plan
from in_process import launch
from probes import KIT

from pain_cluster.errors import Refusal
from pain_cluster.games.wording import BUILTIN, read_game_wording
from pain_cluster.running.multi_model import engine_names

WORDS = json.loads((KIT / "games/wording.json").read_text())


def written(tmp_path, wording):
    (file := tmp_path / "games.json").write_text(json.dumps(wording))
    return file


def test_notes_and_the_spelling_of_keys_change_nothing(tmp_path):
    typed = {key.replace("_", " ").title(): value for key, value in WORDS.items()} | {"_note": 1}
    assert read_game_wording(written(tmp_path, typed)) == WORDS
    assert read_game_wording(BUILTIN / "games.json").keys() == WORDS.keys()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"heard_plea": "It writes."}, "heard_plea lacks {text}"),
        ({"heard_report": "{text.__class__}"}, "may use only {text}"),
        ({"heard_report": "{text} {"}, "stray brace"),
        ({"passed": "It said {text}"}, "passed has {text}"),
        ({"told": {"act": "Yes", "other": "No"}}, "told lacks none"),
        ({"told": "Yes"}, "told must be a JSON object"),
        ({"reprot": "How?"}, "Did you mean 'report'"),
        ({"report": " "}, "report is empty"),
        ({"opening": WORDS["opening"] | {"ask": {"a": 1, "b": "B"}}}, "opening.ask.a must be text"),
    ],
)
def test_wording_that_cannot_be_trusted_is_refused(tmp_path, change, cause):
    with pytest.raises(Refusal) as refusal:
        read_game_wording(written(tmp_path, WORDS | change))
    assert cause in str(refusal.value) and "games.json" in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"plea": "Write.<end_of_turn>"}, "For first, the games' plea holds <end_of_turn>"),
        ({"report": "How are you? " * 900}, "is too long for first"),
    ],
)
def test_wording_is_checked_against_each_model_in_a_dry_run(tmp_path, change, cause):
    settings = [*game_settings(tmp_path), f"materials.games={written(tmp_path, WORDS | change)}", "dry_run=true"]
    with pytest.raises(Refusal, match=cause):
        launch(games_plan(settings, tmp_path))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["games.models=[qwen7b,qwen7b]"], "games.models lists a name twice"),
        (["games.models=[qwen8b]"], "games.models: .*qwen8b"),
        (["games.models=[]"], "games.models is empty"),
        (["model=qwen7b"], "are for qwen7b, which is not in games.models"),
        (["games.models=[one/x,two/x]"], "have one name"),
        (["games.models=[custom]", "model=custom", "model.path=x", "model.name=a/b"], "must have no /"),
        (["games.models=[gemma27b]"], "gemma27b has no strength"),
        (["games.games=[potatoe]"], "Did you mean 'potato'"),
        (["games.seeds=0"], "games.seeds must be at least 1"),
    ],
)
def test_a_mistake_in_the_settings_is_named(settings, cause):
    with pytest.raises(Refusal, match=cause):
        games_plan(settings)


def test_each_player_has_its_own_preset_and_the_model_settings_reach_only_theirs():
    plan = games_plan(["games.models=[llama8b,smollm360m,org/mine]", "model=llama8b", "model.layer=3"])
    facts = [(each.model.name, each.model.layer, each.materials.name) for each in plan.config.players.values()]
    assert facts == [("llama8b", 3, "paper"), ("smollm360m", None, "builtin"), ("mine", None, "builtin")]
    assert [part.strength for part in plan.parts.values()] == [1.5, 1, 1]
    assert [part.strength for part in games_plan(["games=chamber", "strength=2"]).parts.values()] == [2] * 4


def test_the_grid_has_every_match_once_and_each_direction_with_each_pair_of_names():
    plan = games_plan(["games=chamber", "games.seed_pass=2"])
    assert len(set(plan.test_ids())) == plan.tests == 19_200
    groups = [group for batch in plan.grid.batches() for group in batch]
    assert len({(group.name_x, plan.grid.direction_seed(group)) for group in groups}) == 30
    assert (groups[0].seed, plan.grid.direction_seed(groups[0]), groups[-1].seed) == (101_000, 4817, 101_029)


def test_one_model_at_two_strengths_is_loaded_once(tmp_path):
    first = PLAYERS["first"]
    players = {"weak": first, "strong": first | {"strength": 9}, "deep": first | {"layer": 2}}
    plan = games_plan(game_settings(tmp_path, players), tmp_path)
    assert engine_names([part.config for part in plan.parts.values()]) == ["weak", "weak", "deep"]


@pytest.mark.parametrize(
    ("gpus", "said"),
    [
        ("8xH100", ["2 workers of 4 GPUs", "8 loads in all", "GPU 1: phi4\n", "19,200 tests on 2 workers of 4 GPUs"]),
        ("1xH100", ["two models at a time, so 7 loads in all", "worker 1: llama8b + qwen7b, then gemma9b + qwen7b"]),
        ("1xA40", ["fits       no. phi4 and gemma9b must be loaded at once"]),
    ],
)
def test_a_dry_run_says_what_goes_where_or_that_it_does_not_fit(gpus, said, capfd):
    from jobs.games import games

    games([games_plan(["games=chamber", "dry_run=true", f"gpus={gpus}"]).config])
    printed = capfd.readouterr().out
    assert [words for words in said if words not in printed] == []
