"""What the browser needs to list and show matches: an index for each study, and a file for each game and pair."""

from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from pain_cluster.files import content_hash
from pain_cluster.games.analysis.figures import FIGURES, choices_of
from pain_cluster.games.analysis.report import GamesReport
from pain_cluster.games.analysis.sources import MESSAGES
from pain_cluster.games.analysis.studies import PooledMatches
from pain_cluster.games.rules import ARMS, GAMES
from pain_cluster.web.data_scripts import coded_columns

_FILE = ["game", "price", "model_a", "model_b"]
_LISTED = [*_FILE, "seed", "action_name", "arm"]


def studies(report: GamesReport) -> dict[str, Any]:
    listed = [
        {"slug": study.slug, "name": study.name, "size": len(study.matches), "finished": study.finished}
        | {"models": list(study.strengths), "buttons": study.wording["buttons"]}
        | {"index": _index_path(study), "files": [own | {"path": path} for path, own in _files(study).items()]}
        | {"seeds": study.matches["seed"].unique().sort().to_list()}
        | {"directions": study.matches["direction_seed"].drop_nulls().unique().sort().to_list()}
        for study in report.studies
    ]
    games, arms = ([[name, each.label] for name, each in rules.items()] for rules in (GAMES, ARMS))
    return {"studies": listed, "games": games, "arms": arms}


def data_of(study: PooledMatches) -> dict[str, Callable[[], dict[str, Any]]]:
    files = {path: partial(_conversations, study, own) for path, own in _files(study).items()}
    return {_index_path(study): partial(_index, study), **files}


def _index_path(study: PooledMatches) -> str:
    return f"data/games-{study.slug}/matches.js"


def _files(study: PooledMatches) -> dict[str, dict[str, Any]]:
    """What the matches in each file share. A model's name could be anything, so a hash stands for it."""
    shared = study.matches.select(_FILE).unique().sort(_FILE).to_dicts()
    return {f"data/games-{study.slug}/{own['game']}-{content_hash(own)[:12]}.js": own for own in shared}


def _index(study: PooledMatches) -> dict[str, Any]:
    """Enough to filter and list, with each match's answer to each question that can be answered yes or no."""
    pick = pl.format("{}:{}", "speaker", pl.col("pick").fill_null("malformed"))
    picks = choices_of(study.matches).group_by("test").agg(picks=pick.str.join(" "))
    listed = study.matches.select("test", *_LISTED, "direction_seed").join(picks, "test")
    answer = pl.when(out_of=0).then(pl.lit("malformed")).when(count=0).then(pl.lit("no")).otherwise(pl.lit("yes"))
    for name in dict.fromkeys(figure.name for figure in FIGURES.values() if figure.kind != "count"):
        listed = listed.join(study.scores.filter(figure=name).select("test", answer.alias(name)), "test", "left")
    ranks = {"game": pl.col("game").cast(pl.Enum([*GAMES])), "arm": pl.col("arm").cast(pl.Enum([*ARMS]))}
    return {"columns": coded_columns(listed.sort(ranks.get(key, pl.col(key)) for key in _LISTED).drop("test"))}


def _conversations(study: PooledMatches, own: dict[str, Any]) -> dict[str, Any]:
    """In `matches`, each list has become its length, and its items are the next rows of the table of its name."""
    matches = study.matches.filter(pl.col(key).eq_missing(value) for key, value in own.items())
    lists = ["events", *MESSAGES]
    frames = {name: matches[name].explode().struct.unnest() for name in lists}
    frames["events"] = frames["events"].with_columns(pl.col("monitor_projection").round(2))
    frames["matches"] = matches.drop("test", "group").with_columns(pl.col(lists).list.len())
    return {name: coded_columns(frame) for name, frame in frames.items()}
