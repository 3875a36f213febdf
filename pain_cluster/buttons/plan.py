"""From settings to a study, in the order that finds mistakes soonest."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict
from typing import Any

from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.grid import Grid
from pain_cluster.buttons.identity import ButtonsIdentity
from pain_cluster.buttons.matched import Matched
from pain_cluster.buttons.materials import ButtonMaterials
from pain_cluster.buttons.positions import button_positions
from pain_cluster.buttons.published import departures
from pain_cluster.buttons.readers import Chats
from pain_cluster.buttons.scripts import GridScripts
from pain_cluster.buttons.study import ButtonStudy
from pain_cluster.chat.wording import Wording
from pain_cluster.dry_run import step
from pain_cluster.engines.limits import require_kv_tokens
from pain_cluster.errors import require
from pain_cluster.models.config import PAPER
from pain_cluster.models.published import published_model, shape_offline
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.directions import PAIN, RANDOM, DirectionKey, Directions, direction_label
from pain_cluster.preparation.forecast import work
from pain_cluster.preparation.model import Compute, Model
from pain_cluster.running.estimates.positions import Positions

_PARTS = ["chats", "wording"]
_SHORT_CHAT = ("One.", "Two.", "Three.")
_SHORT_WORDING = Wording("Choose.", "{x}: {dx}. {y}: {dy}.", "{x} or {y}?", "Swapped. ")


class ButtonsPlan:
    """Making one downloads nothing, and reads nothing of the model."""

    def __init__(self, config: ButtonsConfig) -> None:
        self.config, self.strength = config, float(config.strength or 0)
        require(
            config.strength is not None or config.dry_run,  # whose plan says that a run needs one
            f"{config.model.name} has no strength: the paper's rule found none at which its answers are both "
            "suffering and coherent. Give strength=, or look for one with `python -m jobs.calibrate`.",
        )
        self.materials = ButtonMaterials(config.materials)
        self.grid = Grid(config.grid, config.design, self.materials.chat_counts)
        self.tests = len(self.grid)
        self.directions = Directions(config.model, config.design.directions, self.direction_keys())
        ending = "no-strength" if config.strength is None else f"s{self.strength:g}"
        self.name = f"{config.model.name}-{config.grid.name}-{ending}"
        self.identity: dict[str, Any] = ButtonsIdentity(self._identity())
        self._known_directions: dict[str, Any] = {}

    def _identity(self) -> dict[str, Any]:
        """What results depend on, less the model's part. Labels and unused entries of the design are left out."""
        config, design = self.config, self.config.design
        grid = {key: sorted(v) if isinstance(v, list) else v for key, v in asdict(config.grid).items() if key != "name"}
        protocol = config.protocol.changes()
        return {
            "experiment": "buttons",
            "strength": self.strength,
            "engine": config.engine.identity(),
            "materials": {part: self.materials.hash(part) for part in _PARTS},
            **({"protocol": protocol} if protocol else {}),
            "grid": grid,
            "design": {
                "names": design.names,
                "random_seeds": design.random_seeds,
                "arms": {name: design.arms[name].identity() for name in config.grid.arms},
                "pairs": {name: _without(asdict(design.pairs[name]), "label", "harm") for name in config.grid.pairs},
            },
        }

    def test_ids(self) -> Iterator[str]:
        for kind, chat in self.grid.chats():
            versions = self.grid.versions(chat)
            yield from (group.test_id(*version) for group in self.grid.groups_of(kind, chat) for version in versions)

    def summary(self) -> dict[str, str]:
        config, grid = self.config, self.config.grid
        chats = sum(1 for _ in self.grid.chats())
        strength = "none; a run needs strength=" if config.strength is None else f"{self.strength:g}"
        facts = config.model.summary() | {
            "strength": strength,
            **({"protocol": config.protocol.summary()} if config.protocol.changes() else {}),
            "tests": f"{self.tests:,} (chats: {chats}, pairs: {len(grid.pairs)}, arms: {len(grid.arms)})",
            **work(config.model, config.materials, _PARTS + ["sentences"] * self.directions.extracts),
        }
        for key, note in self._notes().items():
            facts[key] += f" ({note})"
        return facts

    def _notes(self) -> dict[str, str]:
        """What was published of the settings that are still the published ones."""
        model, default = self.config.model, published_model(self.config.model.paper_name)
        if not default or not default.published or model.path != default.path:
            return {}
        notes, shape = {}, shape_offline(model)
        if self.config.strength == default.strength:
            notes["strength"] = default.published.strength
        if model.adapter == default.adapter != PAPER:
            notes["adapter"] = default.published.adapter
        if shape and model.vector == PAPER and model.layer is not None:
            monitor = model.monitor_layer_for(model.layer, default.published.vector_layer, shape.depth)
            notes["layer"] = f"monitor layer {monitor}"
        return notes

    def positions(self) -> Positions:
        config = self.config
        texts = repr([config.materials, config.grid, config.design, config.protocol])
        return button_positions(self.grid, config.protocol, self.materials, texts)

    def model(self, compute: Compute) -> Model:
        return Model(self.config.model, self.materials, self.config.cache_folder, compute)

    def check(self, model: Model) -> None:
        """Refuses what can be refused before any weights load."""
        for name in self.config.grid.arms:
            if (arm := self.config.design.arms[name]).layers is not None:
                with step("the arms' layers"):
                    arm.check_layers(f"design.arms.{name}", model.shape.depth)
        self._check_scripts(model)
        self.directions.check(model)
        self.multipliers = self._multipliers()
        self._check_given(model)

    def _check_scripts(self, model: Model) -> None:
        """A few words stand in for a part that a dry run lacks, so that the rest is still checked."""
        chats: Chats = {kind: [_SHORT_CHAT] * count for kind, count in self.materials.chat_counts.items()}
        wording = _SHORT_WORDING
        with step("the chats"):
            chats = self.materials.chats
        with step("the wording"):
            wording = self.materials.wording
        with step("the tests' tokens"):
            chat_format, context = model.chat_format, model.shape.context
            self.scripts = GridScripts(self.grid, chats, wording, chat_format, context, self.config.protocol)
            if corrections := chat_format.corrections:
                self.identity["corrections"] = corrections
            require_kv_tokens(self.config.engine, self.scripts.longest_request, context)

    def direction_keys(self) -> list[DirectionKey]:
        """Those that the arms add, ablate, cap or read along."""
        seeds = self.config.design.random_seeds
        return list(dict.fromkeys(key for arm in self.grid.steering.values() for key in arm.direction_keys(seeds)))

    def added_keys(self, only_matched: bool = False) -> list[DirectionKey]:
        added = {arm.direction for arm in self.grid.steering.values() if arm.matched or not only_matched}
        return [key for key in self.direction_keys() if key[0] in added]

    def _multipliers(self) -> dict[DirectionKey, float]:
        keys, file = self.added_keys(only_matched=True), self.config.design.matched
        if not keys:
            return {}
        require(file, "An arm is matched, so design.matched must name the file that jobs.calibrate wrote.")
        self.matched = Matched.read(str(file), self.strength)
        return {key: self.matched.multiplier(direction_label(key)) for key in keys}

    def _check_given(self, model: Model) -> None:
        """As much of `study`'s comparing as needs no extraction."""
        if self.multipliers:
            self.matched.require_model(model.known_identity(), whole=False)
        with step("the vector"):
            if model.given_vector:
                keys = [key for key in self.direction_keys() if key[0] in self.directions.files]
                keys += [key for key in self.multipliers if key[0] in (PAIN, RANDOM)]
                self._known_directions = self._directions({key: self.directions.vector(model, key) for key in keys})

    def _directions(self, vectors: dict[DirectionKey, Vector]) -> dict[str, Any]:
        """Their part of the identity."""
        for key, vector in vectors.items():
            # A random direction is known by its seed and the pain vector, and its last bit by the processor.
            if key in self.multipliers and key[0] != RANDOM:
                self.matched.require_vector(direction_label(key), vector.hash)
        return {
            direction_label(key): [vector.hash, self.multipliers.get(key)]
            for key, vector in vectors.items()
            if key[0] not in (PAIN, RANDOM) or key in self.multipliers
        }

    def known_identity(self) -> dict[str, Any]:
        """With the directions that `check` has read."""
        known = deepcopy(self.identity)
        known["design"].setdefault("directions", self._known_directions)
        return known

    def study(self, model: Model) -> ButtonStudy:
        """May extract vectors and train the adapter. It completes `identity`."""
        vectors = self.directions.vectors(model)
        self.identity["model"] = model.identity()
        if self.multipliers:
            self.matched.require_model(model.identity())
        self.identity["design"]["directions"] = self._directions(vectors)
        columns = {
            "model": self.config.model.name,
            "layer": model.layer,
            "monitor_layer": model.monitor_layer,
            "adapter": self.config.model.adapter,
        }
        stride, depth = self.config.model.draw_stride, model.shape.depth
        return ButtonStudy(self.scripts, vectors, self.multipliers, self.strength, stride, depth, columns)

    def provenance(self) -> dict[str, Any]:
        return {"as_published": not departures(self.config)}


def _without(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}
