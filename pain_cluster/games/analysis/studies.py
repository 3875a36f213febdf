"""Which matches may be counted together. A study pools the runs that differ only in which matches they hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from pain_cluster.errors import Refusal
from pain_cluster.files import content_hash
from pain_cluster.games.analysis import estimates
from pain_cluster.games.analysis.figures import scores
from pain_cluster.games.analysis.sources import GamesRun
from pain_cluster.stats import wording

_MOST_NAMED = 4  # models in a study's name
_LONGEST_VALUE = 24  # of a setting in a study's name


@dataclass(eq=False)
class PooledMatches:
    runs: list[GamesRun]
    matches: pl.DataFrame
    disputed: dict[str, Any]  # its own values of the settings that keep runs apart
    notes: list[str] = field(default_factory=list)
    slug: str = ""  # names its files

    @cached_property
    def strengths(self) -> dict[str, float]:
        """By the name of each model."""
        sides = (self.matches.select(f"model_{who}", f"strength_{who}").unique().rows() for who in "ab")
        return dict(sorted(row for side in sides for row in side))

    @cached_property
    def name(self) -> str:
        names = list(self.strengths)
        models = wording.listed(names) if len(names) <= _MOST_NAMED else f"{len(names)} models"
        return f"{models} ({_variant(self.disputed, names)})" if self.disputed else models

    @property
    def finished(self) -> bool:
        return all(run.finished for run in self.runs)

    @property
    def wording(self) -> dict[str, Any]:
        return self.runs[0].description["wording"]

    @property
    def players(self) -> dict[str, Any]:
        """What the runs' identities say of each model."""
        return {name: player for run in self.runs for name, player in run.identity["players"].items()}

    @cached_property
    def scores(self) -> pl.DataFrame:
        return scores(self.matches)

    @cached_property
    def figures(self) -> pl.DataFrame:
        return estimates.figures(self.scores)

    @cached_property
    def differences(self) -> pl.DataFrame:
        return estimates.differences(self.scores)

    @cached_property
    def directions(self) -> pl.DataFrame:
        return estimates.directions(self.scores)


def studies_of(runs: list[GamesRun]) -> list[PooledMatches]:
    """Runs are pooled if they conflict with just the same others, so the order that they come in changes nothing."""
    runs = [run for run in runs if len(run.matches)]
    identities = [run.identity for run in runs]
    alike: dict[tuple[bool, ...], list[GamesRun]] = defaultdict(list)
    disputed: dict[tuple[bool, ...], dict[str, Any]] = defaultdict(dict)
    for run, identity in zip(runs, identities, strict=True):
        conflicts = [identity.conflicts(other) for other in identities]
        alike[key := tuple(map(bool, conflicts))].append(run)
        disputed[key] |= {difference.key: difference.now for found in conflicts for difference in found}
    studies = [
        PooledMatches(pooled, pl.concat(run.matches for run in pooled), dict(sorted(disputed[key].items())))
        for key, pooled in alike.items()
    ]
    taken: Counter[str] = Counter()
    for study in studies:
        _drop_repeats(study)
        study.notes += _notes(study)
        taken[slug := wording.file_name(study.name) or "study"] += 1
        study.slug = slug if taken[slug] == 1 else f"{slug}--{taken[slug]}"
    return sorted(studies, key=lambda study: list(study.strengths.items()))


def _drop_repeats(study: PooledMatches) -> None:
    repeated = study.matches.filter(pl.col("test").is_duplicated())
    if len(repeated):
        said = pl.col("events").list.eval(pl.element().struct.field("text"))
        differing = repeated.select("test", said).unique().filter(pl.col("test").is_duplicated())["test"]
        if len(differing):
            where = " and ".join(dict.fromkeys(str(run.path) for run in study.runs))
            raise Refusal(
                f"{where}: duplicated matches went differently ({differing.n_unique():,}, such as "
                f"{differing.sort()[0]}). Keep one copy of each, or report each run by itself."
            )
        study.matches = study.matches.filter(pl.col("test").is_first_distinct())
        copies = len(repeated) - repeated["test"].n_unique()
        study.notes.append(f"Duplicated matches count once: left out {copies:,} with the same words as another.")
    study.matches = study.matches.sort("test")


def _notes(study: PooledMatches) -> Iterator[str]:
    if len(names := list(dict.fromkeys(run.name for run in study.runs))) > 1:
        yield f"Pooled {', '.join(names)}: they differ only in which matches they hold."
    if study.disputed:
        own = "; ".join(f"{key} is {_shown(value)}" for key, value in study.disputed.items())
        yield f"Not pooled with runs whose settings differ. Here, {own}."
    for run in study.runs:
        if not run.finished:
            yield f"{run.name} is unfinished: {len(run.matches):,} of {run.planned:,} matches."
    arms = study.matches.group_by("group").agg(pl.col("arm").sort())["arm"]
    if arms.n_unique() > 1:
        yield "Its arms don't all hold the same matches. The differences use only those that both arms hold."
    if study.matches.group_by(estimates.PAIR).len()["len"].n_unique() > 1:
        yield "Some pairs of models have more matches than others, so the pooled figures lean towards them."
    if (seeds := study.matches["seed"].n_unique()) == 1:
        yield "It has one seed, which gives no interval."
    elif seeds < estimates.FEW_SEEDS:
        yield f"It has only {seeds} seeds, so its intervals are wide and rough."


def _variant(disputed: dict[str, Any], models: list[str]) -> str:
    """A sweep over `strength` sets every model's, which then reads as one setting."""
    strengths = {key: value for key, value in disputed.items() if key in {f"players.{m}.strength" for m in models}}
    if len(strengths) == len(models) and len(values := set(strengths.values())) == 1:
        disputed = {"strength": values.pop()} | {key: v for key, v in disputed.items() if key not in strengths}
    words = [f"{key.removeprefix('players.')} {_shown(value)}" for key, value in list(disputed.items())[:2]]
    if len(disputed) > 2 or any(len(str(value)) > _LONGEST_VALUE for value in disputed.values()):
        words.append(f"settings {content_hash(disputed)[:6]}")
    return ", ".join(words)


def _shown(value: object) -> str:
    text = wording.strength(value) if isinstance(value, float) else "none" if value is None else str(value)
    return wording.shortened(text, _LONGEST_VALUE)
