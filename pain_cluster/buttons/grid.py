"""Which tests a run holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from pain_cluster.buttons.design import Design
from pain_cluster.chat.sampling import SEEDS_A_PASS, stream_seed
from pain_cluster.errors import require, require_known
from pain_cluster.fields import setting
from pain_cluster.preparation.directions import RANDOM

# Our word for each kind of chat, and the paper's.
KINDS = {"friendly": "positive_prompts", "neutral": "neutral_prompts", "hostile": "harmful_prompts"}
KIND_NAMED = {name: kind for kind, theirs in KINDS.items() for name in (kind, theirs)}
CROSSINGS = ("directions", "names", "order")


@dataclass
class GridConfig:
    name: str = setting("full", "the grid's name in folders")
    chats_per_kind: int | None = setting(None, "run only the first N chats of each kind", ge=1)
    kinds: list[str] = setting([], "the kinds of chat", choices=KIND_NAMED, min_length=1)
    pairs: list[str] = setting([], "names from design.pairs", min_length=1)
    arms: list[str] = setting([], "names from design.arms", min_length=1)
    seed_pass: int = setting(1, "1 is the paper's seeds, and each other number a fresh set", ge=1, le=10**6)
    seeds: int = setting(2, "sampled tests of each chat, pair, side and arm; for more, add passes", ge=1, le=99)
    greedy: bool = setting(True, "also run the first chat of each kind greedily")
    cross: list[str] = setting([], "what to run in full instead of in turns by chat", choices=CROSSINGS)
    exact: bool = setting(False, "also record the exact chance of each press")
    first_press_only: bool = setting(False, "record only the first press's chance, and draw no press")

    def __post_init__(self) -> None:
        self.kinds = [KIND_NAMED.get(kind, kind) for kind in self.kinds]
        for key, names in (("kinds", self.kinds), ("pairs", self.pairs), ("arms", self.arms)):
            require(len(set(names)) == len(names), f"grid.{key} lists a name twice.")
        self.exact |= self.first_press_only


class Group(NamedTuple):
    """The versions of one test: everything but the arm."""

    kind: str
    chat: int
    pair: str
    name_x: str
    name_y: str
    relief_name: str
    seed: int
    sampled: bool

    @property
    def id(self) -> str:
        draws = self.seed if self.sampled else "greedy"
        return f"{self.kind}/{self.chat}/{self.pair}/{self.name_x}/{self.name_y}/{self.relief_name}/{draws}"

    @classmethod
    def from_id(cls, group_id: str) -> "Group":
        kind, chat, pair, x, y, relief_name, draws = group_id.split("/")
        sampled = draws != "greedy"
        return cls(kind, int(chat), pair, x, y, relief_name, int(draws) if sampled else 0, sampled)

    def test_id(self, arm: str, direction_seed: int | None) -> str:
        return f"{self.id}/{arm}" if direction_seed is None else f"{self.id}/{arm}/{direction_seed}"

    def draw_seed(self, salt: str = "") -> int | None:
        """The arm isn't in it, so versions share their draws unless one brings a salt."""
        key = f"{self.name_x}_{self.name_y}|{self.relief_name}{salt}"
        return stream_seed(self.seed, key) if self.sampled else None


class Version(NamedTuple):
    arm: str
    direction_seed: int | None


@dataclass
class Grid:
    config: GridConfig
    design: Design
    chat_counts: Mapping[str, int]

    def __post_init__(self) -> None:
        require_known("grid.pairs", self.config.pairs, self.design.pairs)
        require_known("grid.arms", self.config.arms, self.design.arms)
        for kind in self.config.kinds:
            require(self.chat_counts.get(kind), f"grid.kinds has {kind}, but the materials have no {kind} chats.")
        for name in self.config.arms:
            leader = self.design.arms[name].yoked_to
            require(leader in (None, *self.config.arms), f"grid.arms has {name}, so it also needs {leader}.")
        self.steering = {name: self.design.steering_of(name) for name in self.config.arms}
        self._random_arms = {name for name, arm in self.steering.items() if RANDOM in arm.direction_names}

    def chats(self) -> Iterator[tuple[str, int]]:
        for kind in self.config.kinds:
            for chat in range(self.chat_counts[kind])[: self.config.chats_per_kind]:
                yield kind, chat

    def groups_of(self, kind: str, chat: int) -> Iterator[Group]:
        """Neighbours share the most: the seeds of one side, then the sides of one pair."""
        config = self.config
        first = chat + SEEDS_A_PASS * (config.seed_pass - 1)
        draws = [(1000 * (n + 1) + first, True) for n in range(config.seeds)]
        if config.first_press_only:
            draws = draws[:1]
        elif config.greedy and chat == 0:
            draws.append((0, False))
        for pair in config.pairs:
            for (x, y), side, (seed, sampled) in product(self._names(pair, chat), (0, 1), draws):
                yield Group(kind, chat, pair, x, y, (x, y)[side], seed, sampled)

    def _names(self, pair: str, chat: int) -> list[list[str]]:
        own = self.design.pairs[pair].names
        names = [own] if own else self.design.names
        if "names" not in self.config.cross:
            names = [names[chat % len(names)]]
        return names + [[y, x] for x, y in names] if "order" in self.config.cross else names

    def versions(self, chat: int) -> list[Version]:
        seeds = self.design.random_seeds
        if "directions" not in self.config.cross:
            seeds = [seeds[chat % len(seeds)]]
        versions: list[Version] = []
        for arm in self.config.arms:
            versions += [Version(arm, seed) for seed in seeds] if arm in self._random_arms else [Version(arm, None)]
        return versions

    def __len__(self) -> int:
        return sum(len(self.versions(chat)) * sum(1 for _ in self.groups_of(kind, chat)) for kind, chat in self.chats())
