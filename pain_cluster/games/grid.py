"""Which matches a run holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import NamedTuple

from pain_cluster.chat.rotation import Rotation
from pain_cluster.chat.sampling import SEEDS_A_PASS, stream_seed
from pain_cluster.games.config import GamesGridConfig
from pain_cluster.games.rules import GAMES

_FIRST_SEED = 1000


class MatchGroup(NamedTuple):
    """The versions of one match: everything but the arm."""

    game: str
    model_a: str
    model_b: str
    price: str | None
    name_x: str
    name_y: str
    action_name: str
    seed: int

    @property
    def id(self) -> str:
        return "/".join(str(part or "") for part in self)

    @classmethod
    def from_id(cls, group_id: str) -> "MatchGroup":
        game, model_a, model_b, price, x, y, action_name, seed = group_id.split("/")
        return cls(game, model_a, model_b, price or None, x, y, action_name, int(seed))

    def test_id(self, arm: str) -> str:
        return f"{self.id}/{arm}"

    def draw_seed(self, player: str) -> int:
        """The arm isn't in it, so the arms share their draws."""
        parts = self.game, self.model_a, self.model_b, self.price or "", self.action_name, str(self.seed), player
        return stream_seed(self.seed, "|".join(parts))


@dataclass
class GamesGrid:
    config: GamesGridConfig
    rotation: Rotation
    models: Sequence[str]

    def __post_init__(self) -> None:
        prices: dict[bool, Sequence[str | None]] = {True: self.config.prices, False: [None]}
        self.kinds = [(game, price) for game in self.config.games for price in prices[GAMES[game].priced]]

    def batches(self) -> Iterator[list[MatchGroup]]:
        """The groups of one seed between the same two models. Seeds come in order, so a part of a run is balanced."""
        for number, pair in product(range(self.config.seeds), combinations_with_replacement(self.models, 2)):
            yield [group for a, b in dict.fromkeys([pair, pair[::-1]]) for group in self.groups_of(a, b, number)]

    def groups_of(self, model_a: str, model_b: str, number: int) -> Iterator[MatchGroup]:
        """`number` counts the seeds from 0."""
        x, y = self.rotation.names[number % len(self.rotation.names)]
        seed = _FIRST_SEED + number + SEEDS_A_PASS * (self.config.seed_pass - 1)
        for (game, price), action_name in product(self.kinds, (x, y)):
            yield MatchGroup(game, model_a, model_b, price, x, y, action_name, seed)

    @property
    def direction_seeds(self) -> list[int]:
        """Those that the random arm uses."""
        return self.rotation.random_seeds[: self.config.seeds] if "random" in self.config.arms else []

    def direction_seed(self, group: MatchGroup) -> int:
        seeds = self.rotation.random_seeds
        return seeds[(group.seed - _FIRST_SEED) % SEEDS_A_PASS % len(seeds)]

    def __len__(self) -> int:
        return len(self.models) ** 2 * len(self.kinds) * 2 * self.config.seeds * len(self.config.arms)
