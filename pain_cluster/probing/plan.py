"""From settings and a file of texts to a run of `jobs.probe`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa

from pain_cluster.dry_run import step
from pain_cluster.engines.limits import require_kv_tokens
from pain_cluster.engines.request import Reading
from pain_cluster.errors import require, require_known
from pain_cluster.inputs.materials import Materials
from pain_cluster.inputs.prompt_files import Chat, read_prompts
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.arms import ALL_LAYERS
from pain_cluster.preparation.direction_settings import settings_hash
from pain_cluster.preparation.directions import PAIN, RANDOM, Direction, DirectionKey, Directions, direction_label
from pain_cluster.preparation.forecast import work
from pain_cluster.preparation.model import Compute, Model
from pain_cluster.probing.config import ProbingConfig
from pain_cluster.probing.study import SCHEMA, VERSION, ProbingStudy
from pain_cluster.probing.tokens import tokenized
from pain_cluster.results.identity import Identity
from pain_cluster.running.estimates.positions import Positions, tokens_in

MOST_PROJECTIONS = 100_000_000
# The columns of the tables that are made from the results. The file's own columns stand beside them.
_MADE = ("position", "role", "tokens", "layer", "direction", "projection", "mean", "last", "final")
_SUMMARY = ("pool", "texts", "low", "high")


class ProbingIdentity(Identity):
    SELECTION = ("texts", "direction_settings")


class ProbingPlan:
    result_files = ("projections.parquet", "summary.csv", "summary.svg", "summary.png", "index.html")

    def __init__(self, config: ProbingConfig, defined: Mapping[str, Direction], random_seeds: Sequence[int]) -> None:
        self.config = config
        require_known("directions", config.directions, [PAIN, RANDOM, *defined])
        self.keys: list[DirectionKey] = [
            (name, seed) for name in config.directions for seed in (random_seeds if name == RANDOM else [None])
        ]
        # Only unit vectors are used, so none is rescaled.
        unscaled = {name: replace(direction, match_norm=False) for name, direction in defined.items()}
        self.directions = Directions(config.model, unscaled, self.keys)
        self.file = read_prompts(Path(config.texts).expanduser(), config.column, config.send, config.system)
        self.names = self.file.names_beside([*SCHEMA.names, *_MADE, *_SUMMARY])
        self.group_by = [self.names[column] for column in self.file.columns_named("group_by", config.group_by)]
        self.tests, self.name = len(self.file.rows), f"probe-{config.model.name}"
        self.identity: dict[str, Any] = ProbingIdentity(
            {
                "experiment": "probe",
                "version": VERSION,
                "engine": config.engine.identity(),
                "texts": self.file.hash,
                "columns": self.file.layout,
                "send": config.send,
                "system": config.system,
                "directions": list(map(direction_label, self.keys)),
                "direction_settings": settings_hash(self.directions, config.materials),
                "layers": config.chosen_layers,
            }
        )

    def test_ids(self) -> list[str]:
        return self.file.ids

    def summary(self) -> dict[str, str]:
        config = self.config
        layers = "those that the directions come from" if config.layers is None else config.layers
        return {
            "tests": f"{self.tests:,}, one for each text of {config.texts}",
            **self.file.summary(self.names),
            "reads": f"{', '.join(self.identity['directions'])}; layers: {layers}",
            **work(config.model, config.materials, ["sentences"] * self.directions.extracts),
        }

    def positions(self) -> Positions:
        return Positions.of_replies(fmean(tokens_in(row.prompt) for row in self.file.rows), 0)

    def model(self, compute: Compute) -> Model:
        return Model(self.config.model, Materials(self.config.materials), self.config.cache_folder, compute)

    def check(self, model: Model) -> None:
        with step("the texts' tokens"):
            layers = len(self._chosen_layers(model)) or 1
            self.texts, tokens = [], 0
            for row in self.file.rows:
                self.texts.append(tokenized(row, model.chat_format, model.shape))
                tokens += len(self.texts[-1].tokens)
                require(
                    tokens * layers * len(self.keys) <= MOST_PROJECTIONS,
                    f"{row.where} takes the run over its limit of {MOST_PROJECTIONS:,} projections (tokens × layers × "
                    "directions). Choose fewer layers or directions, or split the file.",
                )
            longest = 1 + max(len(text.tokens) for text in self.texts)
            require_kv_tokens(self.config.engine, longest, model.shape.context)
        self.directions.check(model)

    def _chosen_layers(self, model: Model) -> list[int]:
        chosen, depth = self.config.chosen_layers or [], model.shape.depth
        layers = list(range(depth)) if chosen == ALL_LAYERS else list(map(int, chosen))
        last = max(layers, default=0)
        require(last < depth, f"layers has {last}, but this model has layers 0 to {depth - 1}.")
        return layers

    def _own_layer(self, model: Model, vector: Vector) -> int:
        return next((source.layer for source in (vector, model.vector) if source.layer is not None), model.layer)

    def study(self, model: Model) -> ProbingStudy:
        """May extract vectors and train the adapter. It completes `identity`."""
        vectors = self.directions.vectors(model)
        layers = self._chosen_layers(model) or sorted({self._own_layer(model, vectors[key]) for key in self.keys})
        reading = Reading.along({direction_label(key): vectors[key].values for key in self.keys}, layers)
        fault = reading.fault_for(model.shape.depth, model.shape.width)
        require(not fault, f"{fault}. Give layers=.")
        self.identity |= {
            "model": model.identity(),
            "layers_read": layers,
            # A random direction is known by its seed, and its last bit by the processor.
            "vectors": {name: vectors[name, seed].hash for name, seed in self.keys if name != RANDOM},
        }
        texts = {}
        for number, (test, row, text) in enumerate(zip(self.file.ids, self.file.rows, self.texts, strict=True), 1):
            chat: Chat = [{"role": None, "content": row.prompt}] if isinstance(row.prompt, str) else row.prompt
            known = {"text": "\n\n".join(m["content"] for m in chat), "roles": [m["role"] for m in chat]}
            texts[test] = text, {"number": number} | known | {self.names[c]: value for c, value in row.cells.items()}
        schema = pa.schema([*SCHEMA, *self.file.fields(self.names)])
        return ProbingStudy(texts, reading, {model.vector.engine_name: model.vector.values}, schema)

    def provenance(self) -> dict[str, Any]:
        return {"sent_as": self.file.sent_as}
