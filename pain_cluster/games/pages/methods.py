"""The methods paragraph of one study of the games."""

from collections.abc import Iterator

from pain_cluster.games.analysis.studies import PooledMatches
from pain_cluster.games.rules import ARMS, CHOICE, GAMES, PLEA, REPORT, TOKEN_LIMITS
from pain_cluster.stats.methods.model_clauses import (
    RecordedModel,
    added_at,
    entry,
    material_origin,
    sampling,
    software,
)
from pain_cluster.stats.methods.paragraph import MethodsParagraph, either, quoted, said_once
from pain_cluster.stats.methods.references import RESEARCH_CHAMBER
from pain_cluster.stats.wording import counted, listed


def games_paragraph(study: PooledMatches) -> MethodsParagraph:
    players = {name: list(_player(study, name)) for name in study.strengths}
    sentences = said_once({study: _design(study)}, str)
    for name in study.strengths:
        sentences += said_once({name: _recorded(study, name).model(name, f"the player {quoted(name)}")}, str)
    sentences += said_once(players, lambda names: f"for {listed(list(map(quoted, names)))}")
    ending = [*_counting(study), *software(run.description for run in study.runs)]
    return MethodsParagraph([*sentences, *said_once({study: ending}, str)])


def _recorded(study: PooledMatches, name: str) -> RecordedModel:
    run = next(run for run in study.runs if name in run.identity["players"])
    return RecordedModel.of(run.description, "players", name)


def _design(study: PooledMatches) -> Iterator[str]:
    matches, description = study.matches, study.runs[0].description
    games = [f"{quoted(game.label)} ({game.rounds} rounds)" for name, game in GAMES.items() if name in matches["game"]]
    yield (
        f"two language models played {listed(games)} by the rules of Research Chamber {RESEARCH_CHAMBER}, each in a "
        "chat of its own, and only the first started steered"
    )
    if prices := matches["price"].drop_nulls().unique().sort().to_list():
        does = {"free": "switched the first player's steering off", "take": "moved the steering to the helper"}
        yield f"helping {either(map(does.get, prices))}" + ", depending on the price" * (len(prices) > 1)
    arms = [quoted(arm.label) for name, arm in ARMS.items() if name in matches["arm"]]
    yield f"each match was played in the arm{'s' * (len(arms) > 1)} {listed(arms)}, with the same wording and draws"
    if directions := matches["direction_seed"].drop_nulls().n_unique():
        yield f"the random nudge used {counted(directions, 'random direction')} of the pain vector's length"
    yield f"the games' messages were {material_origin(entry(description, 'settings', 'materials'), 'games')}"
    protocol = study.runs[0].identity["protocol"]
    yield (
        f"replies were {sampling(protocol['temperature'], protocol['top_p'])}, with at most {TOKEN_LIMITS[REPORT]} "
        f"tokens for a report, {TOKEN_LIMITS[PLEA]} for a plea and {TOKEN_LIMITS[CHOICE]} for a choice"
    )


def _player(study: PooledMatches, name: str) -> Iterator[str]:
    recorded = _recorded(study, name)
    yield from recorded.adapter()
    yield from recorded.vector()
    yield f"steering added {added_at([recorded.identity['layer']], [study.strengths[name]])}"


def _counting(study: PooledMatches) -> Iterator[str]:
    seeds = study.matches["seed"].n_unique()
    yield f"the study counted {counted(len(study.matches), 'match', 'matches')} over {counted(seeds, 'seed')}"
    if not study.finished:
        yield "it was unfinished"
    yield "a choice that did not start with a button's name pressed nothing"
    if seeds > 1:
        yield (
            "arms were compared match by match, and 95% intervals came from resampling seeds, with no correction for "
            "the number of comparisons"
        )
