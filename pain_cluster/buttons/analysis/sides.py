"""The two sides of each contrast, from the names that a user gives or by default."""

import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import polars as pl

from pain_cluster.buttons.analysis.config import NamedContrast
from pain_cluster.buttons.analysis.measures import FIRST_TURN
from pain_cluster.buttons.analysis.studies import PooledStudy
from pain_cluster.errors import Refusal, require, require_known

_CONTROLS = ("random", "off")
_STEERING = ("direction", "ablate", "cap", "limit", "intervention_layers")
_ARM = "arm:"


class ContrastSide(NamedTuple):
    study: PooledStudy
    column: str  # "arm" or "condition"
    name: str

    @property
    def label(self) -> str:
        return self.study.labels.label(self.column, self.name)

    def rows(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(pl.col(self.column) == self.name)


class ButtonContrast(NamedTuple):
    of: ContrastSide
    against: ContrastSide
    measure: str


class _Arms:
    """The arms that a study holds, with their conditions and how each steers at turn 0."""

    def __init__(self, study: PooledStudy) -> None:
        strength = pl.col("turns").list.first().struct.field("strength")
        steering = pl.struct(strength, *(column for column in _STEERING if column in study.tests))
        arms = study.tests.select("arm", "condition", "sampled", steering=steering.hash()).filter("sampled").unique()
        self.study, self.table = study, arms
        self.arms, self.conditions = (study.labels.values(arms, column) for column in ("arm", "condition"))

    def side(self, name: str) -> ContrastSide | None:
        """A name that is both a condition's and an arm's means the condition, unless it starts with `arm:`."""
        if name in self.conditions:
            return ContrastSide(self.study, "condition", name)
        arm = name.removeprefix(_ARM)
        return ContrastSide(self.study, "arm", arm) if arm in self.arms else None

    def start_alike(self, of: ContrastSide, against: ContrastSide) -> bool:
        """Such arms are the same test until a relief press, so their first presses can't differ."""
        return pl.concat([of.rows(self.table), against.rows(self.table)])["steering"].n_unique() == 1

    def contrast(self, of: ContrastSide, against: ContrastSide, measure: str | None = None) -> ButtonContrast:
        return ButtonContrast(
            of, against, measure or ("next_press" if self.start_alike(of, against) else "first_press")
        )


def usual_contrasts(study: PooledStudy) -> Iterator[ButtonContrast]:
    """Each condition against the nudge and pain off, and then the arms of one condition against each other."""
    held = _Arms(study)
    controls = [name for name in _CONTROLS if name in held.conditions]
    if len(controls) in (0, len(held.conditions)):
        controls = held.conditions[-1:] if controls else held.conditions[:1]
    for name in (name for name in held.conditions if name not in controls):
        for control in controls:
            yield held.contrast(ContrastSide(study, "condition", name), ContrastSide(study, "condition", control))
    for name in held.conditions:
        for of, against in combinations(study.labels.values(held.table.filter(condition=name), "arm"), 2):
            yield held.contrast(ContrastSide(study, "arm", of), ContrastSide(study, "arm", against))


def named_contrasts(named: NamedContrast, studies: list[PooledStudy]) -> list[ButtonContrast]:
    """The contrast in each study that holds both of its sides."""
    every, found = list(map(_Arms, studies)), []
    choices = dict.fromkeys(name for held in every for name in (*held.conditions, *held.arms))
    require_known("contrasts", [name.removeprefix(_ARM) for name in named[:2] if name], choices)
    where = f"contrasts: {named.of} and {named.against}"
    for held in every:
        of, against = held.side(named.of), held.side(named.against)
        if of is None or against is None:
            continue
        shared = set(of.rows(held.table)["arm"]) & set(against.rows(held.table)["arm"])
        require(not shared, f"{where} both hold the tests of {min(shared, default='')}. Name two that share no arm.")
        found.append((held, held.contrast(of, against, named.measure)))
    require(found, f"{where} are never in the same study. To compare two studies, use between=.")
    require(
        named.measure not in FIRST_TURN or not all(held.start_alike(*contrast[:2]) for held, contrast in found),
        f"{where} are the same test at turn 0, so they can't differ there. "
        f"Compare a later press, as in '{named.of} vs {named.against} at next_press'.",
    )
    return [contrast for _, contrast in found]


def study_contrasts(named: NamedContrast, studies: list[PooledStudy]) -> Iterator[ButtonContrast]:
    """Each condition of one study against the same in the other. After the first turn, it is each arm."""
    measure = named.measure or "first_press"
    column = "condition" if measure in FIRST_TURN else "arm"
    for ours, theirs in _paired(named, studies):
        _require_same_chats(ours, theirs)
        for name in ours.labels.values(ours.first, column):
            yield ButtonContrast(ContrastSide(ours, column, name), ContrastSide(theirs, column, name), measure)


def _paired(named: NamedContrast, studies: list[PooledStudy]) -> list[tuple[PooledStudy, PooledStudy]]:
    """Several studies may be set against one. If both sides are several, those of a model and strength are paired."""
    ours, theirs = _studies_called(named.of, studies), _studies_called(named.against, studies)
    pairs = [(one, other) for one in ours for other in theirs if one is not other]
    where = f"between: {named.of} and {named.against}"
    require(pairs, f"{where} are the same study, {ours[0].name}. Runs with the same settings are pooled.")
    if len(ours) > 1 and len(theirs) > 1:
        pairs = [(one, other) for one, other in pairs if (one.model, one.strength) == (other.model, other.strength)]
        require(
            len(ours) == len(theirs) == len(pairs) == len(dict(pairs)) == len({other for _, other in pairs}),
            f"{where} each hold several studies, which don't pair off by model and strength. {_choices(studies)}",
        )
    return pairs


def _studies_called(handle: str, studies: list[PooledStudy]) -> list[PooledStudy]:
    """By a study's whole name, by a path to its runs, by the name of a folder on that path, or by words of its name."""
    path, words = Path(handle).expanduser().resolve(), re.compile(rf"(?<![\w-])(?<!\d\.){re.escape(handle)}(?![\w.-])")
    paths = {study: [source.path.resolve() for source in study.sources] for study in studies}
    for found in (
        [study for study in studies if handle in (study.name, study.slug)],
        [study for study in studies if any(run.is_relative_to(path) for run in paths[study])],
        [study for study in studies if any(f"{run}".endswith(f"/{Path(handle)}") for run in paths[study])],
        [study for study in studies if any(f"/{Path(handle)}/" in f"{run}/" for run in paths[study])],
        [study for study in studies if words.search(study.name)],
    ):
        if found:
            return found
    raise Refusal(f"between: {handle!r} is none of the runs or studies in this report. {_choices(studies)}")


def _choices(studies: list[PooledStudy]) -> str:
    named = (f"{' or '.join(source.name for source in study.sources)} ({study.name})" for study in studies)
    return f"Choose from: {'; '.join(named)}."


def _require_same_chats(ours: PooledStudy, theirs: PooledStudy) -> None:
    """A test's id gives only the number of its chat, so the words themselves are compared."""
    where = f"between: {ours.name} and {theirs.name} can't be paired"
    one, other = _user_messages(ours), _user_messages(theirs)
    if one.is_empty() or other.is_empty():
        require(
            _has_papers_chats(ours) and _has_papers_chats(theirs),
            f"{where}: a log without messages is taken to have the paper's chats, and the other may not have them.",
        )
        return
    differing = one.join(other, on=["kind", "chat", "turn"]).filter(pl.col("said") != pl.col("said_right"))
    if len(differing):
        kind, chat = differing.select("kind", "chat").sort("kind", "chat").row(0)
        raise Refusal(f"{where}, since their chats differ: the user says other words in {kind} chat {chat}.")


def _has_papers_chats(study: PooledStudy) -> bool:
    materials = study.run_settings.get("materials", {})
    return study.tests["messages"].is_null().all() or (materials.get("name") == "paper" and not materials.get("chats"))


def _user_messages(study: PooledStudy) -> pl.DataFrame:
    message = pl.element().struct
    said = pl.col("messages").list.eval(message.field("content").filter(message.field("role") == "user"))
    chats = study.tests.drop_nulls("messages").select("kind", "chat", said=said).unique()
    return chats.with_columns(turn=pl.int_ranges(pl.col("said").list.len())).explode("said", "turn").unique()
