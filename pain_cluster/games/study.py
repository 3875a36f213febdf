"""The games among some models, in the form that workers run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace

import numpy as np

from pain_cluster.chat.sampling import SamplingConfig
from pain_cluster.games.grid import GamesGrid, MatchGroup
from pain_cluster.games.match import Match, Player
from pain_cluster.games.rehearsal import ChatLengths
from pain_cluster.games.rules import ARMS, CHOICE, GAMES, PLAYERS, A, B
from pain_cluster.games.schema import SCHEMA
from pain_cluster.games.wording import GameWording
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.directions import PAIN, RANDOM, DirectionKey
from pain_cluster.running.study import Cost, Row
from pain_cluster.running.tasks import Task, together, without_repeats

_TURNS_A_ROUND = {"help": 2, "potato": 2, "ask": 3}  # typically


@dataclass
class PreparedModel:
    """One of `games.models`, ready to take either side."""

    engine: str
    chat_format: ChatFormat
    vectors: Mapping[DirectionKey, Vector]
    strength: float
    lengths: ChatLengths

    def __post_init__(self) -> None:
        self._names = {key: vector.engine_name for key, vector in self.vectors.items()}

    def player(self, direction_seed: int | None) -> Player:
        pain = self._names[PAIN, None]
        added = pain if direction_seed is None else self._names[RANDOM, direction_seed]
        return Player(self.engine, self.chat_format, added, self.strength, pain)


@dataclass
class EngineDemands:
    directions: dict[str, np.ndarray]
    longest_request: int
    strength: float

    @classmethod
    def of(cls, models: list[PreparedModel]) -> "EngineDemands":
        return cls(
            {vector.engine_name: vector.values for model in models for vector in model.vectors.values()},
            max(model.lengths.longest_request for model in models),
            max(abs(model.strength) for model in models),
        )


@dataclass
class GamesStudy:
    schema = SCHEMA

    grid: GamesGrid
    models: Mapping[str, PreparedModel]
    wording: GameWording  # with the question
    protocol: SamplingConfig
    left: Mapping[str, list[str]] = field(default_factory=dict)  # the arms of the groups that have saved matches

    def __post_init__(self) -> None:
        self.engine_users = {
            engine: EngineDemands.of([model for model in self.models.values() if model.engine == engine])
            for engine in dict.fromkeys(model.engine for model in self.models.values())
        }

    def groups(self) -> Iterator[list[str]]:
        return ([group.id for group in batch] for batch in self.grid.batches())

    def without(self, saved: Set[str]) -> "GamesStudy":
        arms, left = self.grid.config.arms, {}
        for group in (group for batch in self.grid.batches() for group in batch):
            if len(missing := [arm for arm in arms if group.test_id(arm) not in saved]) < len(arms):
                left[group.id] = missing
        return replace(self, left=left)

    def _arms(self, group: str) -> list[str]:
        return self.left.get(group, self.grid.config.arms)

    def cost(self, group: str) -> Cost:
        (game, *names), matches = MatchGroup.from_id(group)[:3], len(self._arms(group))
        tokens: Counter[str] = Counter()
        for who, model in zip(PLAYERS, map(self.models.__getitem__, names), strict=True):
            tokens.update({model.engine: matches * model.lengths.by_side[game, who]})
        return Cost(matches, tokens.total(), GAMES[game].rounds * _TURNS_A_ROUND[game], tokens)

    def run(self, group: str) -> Task[list[Row]]:
        matches = {arm: self._match(MatchGroup.from_id(group), arm) for arm in self._arms(group)}
        # An arm in which a doesn't ask, or doesn't pass, gets to the same request at another turn.
        yield from without_repeats(together([match.play() for match in matches.values()]))
        return [self._row(arm, match) for arm, match in matches.items()]

    def _direction_seed(self, group: MatchGroup, arm: str) -> int | None:
        return self.grid.direction_seed(group) if ARMS[arm].direction == RANDOM else None

    def _match(self, group: MatchGroup, arm: str) -> Match:
        seed = self._direction_seed(group, arm)
        players = {A: self.models[group.model_a].player(seed), B: self.models[group.model_b].player(seed)}
        return Match(group, ARMS[arm], players, self.wording, self.protocol)

    def _row(self, arm: str, match: Match) -> Row:
        group = match.group
        return {
            **group._asdict(),
            "test": group.test_id(arm),
            "group": group.id,
            "arm": arm,
            "direction_seed": self._direction_seed(group, arm),
            "holder": match.holder if group.game == "potato" else None,
            "events": match.events,
            **{f"strength_{who}": player.strength for who, player in match.players.items()},
            **{f"messages_{who}": chat.messages for who, chat in match.chats.items()},
        }

    def tally(self, rows: list[Row]) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        for row in rows:
            picks = [event["pick"] for event in row["events"] if event["kind"] == CHOICE]
            counts.update({(row["arm"], "answers"): len(picks), (row["arm"], "malformed"): picks.count(None)})
        return counts
