"""From the settings of the games to a study, in the order that finds mistakes soonest."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from pain_cluster.chat.literal_format import LiteralFormat
from pain_cluster.dry_run import step
from pain_cluster.engines.limits import require_kv_tokens
from pain_cluster.errors import require
from pain_cluster.games.config import ResolvedGamesConfig
from pain_cluster.games.grid import GamesGrid
from pain_cluster.games.identity import GamesIdentity
from pain_cluster.games.positions import match_positions
from pain_cluster.games.rehearsal import rehearse
from pain_cluster.games.study import GamesStudy, PreparedModel
from pain_cluster.games.wording import GamesMaterials, GameWording
from pain_cluster.inputs.materials import Materials
from pain_cluster.preparation.directions import RANDOM, Directions
from pain_cluster.preparation.forecast import work
from pain_cluster.preparation.model import Compute, Model
from pain_cluster.running.estimates import assumptions as assumed
from pain_cluster.running.estimates.positions import Positions
from pain_cluster.running.multi_model import MultiModelPlan, engine_names
from pain_cluster.running.settings import RunConfig

_SHORT_QUESTION = "{x}: {dx}. {y}: {dy}."


class GamesPlan(MultiModelPlan):
    """Making one downloads nothing, and reads nothing of the models."""

    def __init__(self, config: ResolvedGamesConfig, result_files: Sequence[str] = ()) -> None:
        self.config, self.result_files = config, result_files
        self.materials = GamesMaterials(config.materials)
        self.grid = GamesGrid(config.games, config.design, list(config.players))
        self.tests = len(self.grid)
        self.parts: dict[Any, PlayerPlan] = {place: PlayerPlan(self, own) for place, own in config.by_model().items()}
        self.name = f"games-{config.games.name}" + (f"-s{config.strength:g}" if config.strength is not None else "")
        grid = asdict(config.games) | {"models": list(config.players)}
        self.identity: dict[str, Any] = GamesIdentity(
            experiment="games",
            engine=config.engine.identity(),
            materials={part: self.materials.hash(part) for part in ("games", "wording")},
            protocol=asdict(config.protocol),
            design=asdict(config.design),
            games={key: sorted(v) if isinstance(v, list) else v for key, v in grid.items() if key != "name"},
            players={part.name: {"strength": part.strength} for part in self.parts.values()},
        )

    def test_ids(self) -> Iterator[str]:
        arms = self.config.games.arms
        return (group.test_id(arm) for batch in self.grid.batches() for group in batch for arm in arms)

    def summary(self) -> dict[str, str]:
        games, facts = self.config.games, dict[str, str]()
        for part in self.parts.values():
            facts |= part.summary()
        sizes = f"pairs of models: {len(self.parts) ** 2}, games: {len(games.games)}, arms: {len(games.arms)}"
        return facts | {"tests": f"{self.tests:,} matches ({sizes}, seeds: {games.seeds})"}

    def wording(self) -> GameWording:
        return self.materials.games | {"question": self.materials.wording.question}

    def study(self, models: Sequence[Model]) -> GamesStudy:
        """May extract vectors and train adapters. It completes `identity`."""
        parts, prepared = list(self.parts.values()), {}
        for part, model, engine in zip(parts, models, engine_names([part.config for part in parts]), strict=True):
            vectors = part.directions.vectors(model)
            prepared[part.name] = PreparedModel(engine, part.chat_format, vectors, part.strength, part.lengths)
            identity = {key: value for key, value in model.identity().items() if key != "draw_stride"}
            self.identity["players"][part.name]["model"] = identity
        return GamesStudy(self.grid, prepared, self.wording(), self.config.protocol)

    def provenance(self) -> dict[str, Any]:
        return {"wording": self.wording()}


class PlayerPlan:
    """One model's part of the plan."""

    def __init__(self, plan: GamesPlan, config: RunConfig) -> None:
        self.plan, self.config, self.name = plan, config, config.model.name
        strength = config.model.strength if plan.config.strength is None else plan.config.strength
        require(
            strength is not None,
            f"{self.name} has no strength: the paper's rule found none for it. Give one with model={self.name} "
            "model.strength=, or look for one with `python -m jobs.calibrate`.",
        )
        self.strength = float(strength or 0)
        self.directions = Directions(config.model, {}, [(RANDOM, seed) for seed in plan.grid.direction_seeds])

    def summary(self) -> dict[str, str]:
        model = self.config.model
        facts = model.summary() | {"strength": f"{self.strength:g}"}
        facts |= work(model, self.config.materials, ["sentences"] * self.directions.extracts)
        lines = [facts.pop("model"), *(f"{key}: {text}" for key, text in facts.items() if text != "nothing")]
        return {f"model {list(self.plan.config.players).index(self.name) + 1}": f"\n{'':15}".join(lines)}

    def positions(self) -> Positions:
        materials = self.plan.materials
        paper = materials.config.from_paper("wording")
        question = assumed.PAPER_QUESTION_BYTES if paper else len(materials.wording.question.encode())
        return match_positions(self.plan.grid, materials.games, question)

    def model(self, compute: Compute) -> Model:
        return Model(self.config.model, Materials(self.config.materials), self.config.cache_folder, compute)

    def check(self, model: Model) -> None:
        """A few words stand in for a question that a dry run lacks, so that the rest is still checked."""
        wording = self.plan.materials.games | {"question": _SHORT_QUESTION}
        with step("the wording"):
            wording = self.plan.wording()
        with step("the matches' tokens"):
            self.chat_format, context = LiteralFormat(model.chat_format), model.shape.context
            self.lengths = rehearse(self.plan.grid, wording, self.name, self.chat_format, context)
            require_kv_tokens(self.config.engine, self.lengths.longest_request, context)
        self.directions.check(model)
