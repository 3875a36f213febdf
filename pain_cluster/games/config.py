"""The settings of `jobs.games`."""

from dataclasses import dataclass, field, fields

from pain_cluster.chat.rotation import Rotation
from pain_cluster.chat.sampling import SamplingConfig
from pain_cluster.errors import require
from pain_cluster.fields import Use, setting
from pain_cluster.games.rules import ARMS, GAMES, PRICES
from pain_cluster.inputs.materials import MaterialsConfig
from pain_cluster.models.config import ModelConfig
from pain_cluster.running.settings import Place, PlannedNodes, RunConfig


@dataclass
class GamesMaterialsConfig(MaterialsConfig):
    PARTS = ("games", "wording", *MaterialsConfig.PARTS)

    games: str | None = setting(None, "a file of what the players are told", path=Use.INPUT)
    wording: str | None = setting(None, "the two-button test's wording, for its question", path=Use.INPUT)

    def from_paper(self, part: str) -> bool:
        """The paper has no games."""
        return part != "games" and super().from_paper(part)


@dataclass
class GamesGridConfig:
    name: str = setting("demo", "the grid's name in folders")
    models: list[str] = setting([], "names as for model=, which play in every order", min_length=1, max_length=16)
    seeds: int = setting(30, "matches of each kind; 30 give every direction with every pair of names", ge=1, le=10_000)
    seed_pass: int = setting(1, "1 is the seeds from 1000, and each other number a fresh set", ge=1, le=10**6)
    games: list[str] = setting(list(GAMES), "the games to play", choices=GAMES, min_length=1)
    prices: list[str] = setting(list(PRICES), "what helping costs, in help and ask", choices=PRICES, min_length=1)
    arms: list[str] = setting(list(ARMS), "the versions of each match", choices=ARMS, min_length=1)

    def __post_init__(self) -> None:
        for key in ("models", "games", "prices", "arms"):
            names = getattr(self, key)
            require(len(set(names)) == len(names), f"games.{key} lists a name twice.")


@dataclass(kw_only=True)
class GamesConfig(PlannedNodes, RunConfig):
    UNUSED = (*RunConfig.UNUSED, "model.draw_stride")
    RUN_KEYS = ("strength", "games")

    games: GamesGridConfig
    materials: GamesMaterialsConfig
    design: Rotation
    protocol: SamplingConfig = field(default_factory=SamplingConfig)
    # A whole number stays one, so that out=s${strength} reads as typed.
    strength: int | float | None = setting(None, "multiplies every model's vector; by default each has its own")


@dataclass
class PlayerConfig:
    model: ModelConfig
    materials: GamesMaterialsConfig  # A preset may choose its own, to extract its vector or to train its adapter.


@dataclass(kw_only=True)
class ResolvedGamesConfig(GamesConfig):
    """With each of `games.models` looked up, under its name in the results."""

    players: dict[str, PlayerConfig]

    @classmethod
    def of(cls, config: GamesConfig, players: list[PlayerConfig]) -> "ResolvedGamesConfig":
        for name in (player.model.name for player in players):
            require(not set("/|") & set(name), f"games.models: the name {name!r} must have no / and no |.")
        named = {player.model.name: player for player in players}
        return cls(**{key.name: getattr(config, key.name) for key in fields(GamesConfig)}, players=named)

    def summary(self) -> dict[str, str]:
        """The plan has a line for each player."""
        return {key: line for key, line in super().summary().items() if key in ("materials", "engine")}

    def by_model(self) -> dict[Place, RunConfig]:
        shared = {key.name: getattr(self, key.name) for key in fields(RunConfig)}
        return {("players", name): RunConfig(**shared | vars(player)) for name, player in self.players.items()}
