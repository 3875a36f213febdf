"""From settings and a file of prompts to a run of `jobs.generate`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from pain_cluster.chat.prompts import encode_row
from pain_cluster.dry_run import step
from pain_cluster.engines.limits import require_kv_tokens
from pain_cluster.engines.request import Sampling
from pain_cluster.errors import require
from pain_cluster.generation.config import UNSTEERED, GenerationConfig
from pain_cluster.generation.study import SCHEMA, VERSION, ArmVersion, EncodedPrompt, GenerationStudy, Variant, test_ids
from pain_cluster.generation.wording import arm_in_words, sampling_in_words
from pain_cluster.inputs.materials import Materials
from pain_cluster.inputs.prompt_files import read_prompts
from pain_cluster.models.vectors import Vector
from pain_cluster.preparation.arms import ArmSteering, key_of
from pain_cluster.preparation.direction_settings import settings_hash
from pain_cluster.preparation.directions import PAIN, RANDOM, Direction, DirectionKey, Directions
from pain_cluster.preparation.forecast import work
from pain_cluster.preparation.model import Compute, Model
from pain_cluster.results.identity import Identity
from pain_cluster.running.estimates.positions import Positions, tokens_in
from pain_cluster.stats import wording

MOST_REPLIES = 1_000_000
_QUESTIONS = Path(__file__).with_name("builtin") / "questions.json"


class GenerationIdentity(Identity):
    SELECTION = ("prompts", "arms", "strengths", "seed", "seeds", "direction_settings")
    DEFINITIONS = ("design.arms", "design.directions")


class GenerationPlan:
    result_files = ("index.html",)

    def __init__(
        self,
        config: GenerationConfig,
        arms: Mapping[str, ArmSteering],
        defined: Mapping[str, Direction],
        random_seeds: Sequence[int],
    ) -> None:
        """`arms` says what each of `config.arms` does."""
        self.config, self.random_seeds, self.name = config, list(random_seeds), f"generate-{config.model.name}"
        self.arms = {UNSTEERED: ArmSteering(), **arms}
        keys = [key for arm in arms.values() for key in arm.direction_keys(random_seeds)]
        self.directions = Directions(config.model, defined, keys)
        path = Path(config.prompts).expanduser() if config.prompts else _QUESTIONS
        self.file = read_prompts(path, config.column, config.send, config.system)
        for where, prompt, _ in self.file.rows:
            answered = not isinstance(prompt, str) and prompt[-1]["role"] == "assistant"
            require(
                not answered, f"{where} ends in the assistant's message, so there is nothing to reply to. Remove it."
            )
        self.names = self.file.names_beside(SCHEMA.names)

        given = config.strengths or ([] if config.strength is None else [config.strength])
        adding = any(arm.direction for arm in arms.values())
        require(given or not adding, f"{config.model.name} has no strength of its own. Give strengths=.")
        self.strengths = sorted(strength + 0.0 for strength in given if adding)  # The sum turns -0.0 into 0.0.
        # Greedy replies would all be the same, and only look like more evidence.
        self.seeds = range(config.seed, config.seed + config.seeds) if config.sampled else range(1)
        self.sampling = Sampling(config.temperature, config.top_p, config.top_k) if config.sampled else Sampling()
        cells = [(name, s) for name, arm in self.arms.items() for s in (self.strengths if arm.direction else [0.0])]
        self.tests = len(self.file.rows) * len(cells) * len(self.seeds)
        require(
            self.tests <= MOST_REPLIES, f"That is {self.tests:,} replies, and a run holds at most {MOST_REPLIES:,}."
        )
        self.variants = [Variant(*cell, seed) for cell in cells for seed in self.seeds]
        self.identity: dict[str, Any] = GenerationIdentity(self._identity())

    def _identity(self) -> dict[str, Any]:
        """What results depend on, less the model's part."""
        config, arms = self.config, {}
        for name, arm in self.arms.items():
            arms[name] = {"direction": arm.direction, "multiplier": arm.multiplier, **arm.intervention_settings()}
            arms[name] |= {"random_seeds": self.random_seeds} if RANDOM in arm.direction_names else {}
        return {
            "experiment": "generate",
            "version": VERSION,
            "engine": config.engine.identity(),
            "prompts": self.file.hash,
            "columns": self.file.layout,
            **{key: getattr(config, key) for key in ("send", "system", "max_tokens")},
            **{key: getattr(self.sampling, key) for key in ("temperature", "top_p", "top_k")},
            "arms": sorted(config.arms),
            "strengths": self.strengths,
            "seed": self.seeds.start,
            "seeds": len(self.seeds),
            "direction_settings": settings_hash(self.directions, config.materials),
            "design": {"arms": arms},
        }

    def test_ids(self) -> Iterator[str]:
        return test_ids(self.file.ids, self.variants)

    def summary(self) -> dict[str, str]:
        config, arms = self.config, self.identity["design"]["arms"]
        unused = not config.sampled and (config.seeds, config.seed, config.top_p, config.top_k) != (1, 0, 1, 0)
        note = " (seeds, top_p and top_k need a temperature above 0, and top_k other than 1)" * unused
        return {
            "tests": f"{self.tests:,} replies, {len(self.variants):,} to each prompt",
            "prompts": f"{len(self.file.rows):,}, {f'from {config.prompts}' if config.prompts else 'built in'}",
            **self.file.summary(self.names),
            "arms": ", ".join([UNSTEERED, *(f"{name} ({arm_in_words(arms[name])})" for name in config.arms)]),
            "strengths": ", ".join(map(wording.strength, self.strengths)) or "none",
            "replies": sampling_in_words(self.identity) + note,
            **work(config.model, config.materials, ["sentences"] * self.directions.extracts),
        }

    def positions(self) -> Positions:
        prompt, alike = fmean(tokens_in(row.prompt) for row in self.file.rows), len(self.seeds)
        intervenes = any(arm.intervenes for arm in self.arms.values())
        return Positions.of_replies(prompt, self.config.max_tokens, alike, alike if intervenes else len(self.variants))

    def model(self, compute: Compute) -> Model:
        return Model(self.config.model, Materials(self.config.materials), self.config.cache_folder, compute)

    def check(self, model: Model) -> None:
        config = self.config
        with step("the arms' layers"):
            for name, arm in self.arms.items():
                arm.check_layers(f"design.arms.{name}", model.shape.depth)
        with step("the prompts' tokens"):
            encoded = (encode_row(row, model.chat_format, model.shape, config.max_tokens) for row in self.file.rows)
            self.tokens = [np.array(tokens, np.int32) for tokens in encoded]
            require_kv_tokens(config.engine, max(map(len, self.tokens)) + config.max_tokens, model.shape.context)
        self.directions.check(model)

    def study(self, model: Model) -> GenerationStudy:
        """May extract vectors and train the adapter. It completes `identity`."""
        vectors = self.directions.vectors(model)
        self.identity["model"] = model.identity()
        # The model's part has the pain vector, and a random direction is known by its seed.
        named = {name: vector.hash for (name, _), vector in vectors.items() if name not in (PAIN, RANDOM)}
        self.identity["design"]["directions"] = named
        arms = {name: list(self._versions(arm, vectors, model)) for name, arm in self.arms.items()}
        directions = {vector.engine_name: vector.values for vector in vectors.values()}
        schema = pa.schema([*SCHEMA, *self.file.fields(self.names)])
        replying = self.sampling, self.config.max_tokens, model.chat_format
        return GenerationStudy(self._prompts(), self.variants, arms, directions, *replying, schema)

    def _versions(self, arm: ArmSteering, vectors: Mapping[DirectionKey, Vector], model: Model) -> Iterator[ArmVersion]:
        columns = {"model": model.config.name, "layer": model.layer, "direction": arm.direction}
        for seed in self.random_seeds if RANDOM in arm.direction_names else [None]:
            added = vectors[key_of(arm.direction, seed)].engine_name if arm.direction else None
            interventions = arm.interventions(vectors, seed, model.layer, model.shape.depth)
            own = {"direction_seed": seed, "multiplier": arm.multiplier}
            yield ArmVersion(added, arm.multiplier, interventions, columns | own)

    def _prompts(self) -> dict[str, EncodedPrompt]:
        prompts, repeats = {}, Counter[bytes]()
        for number, (name, row, tokens) in enumerate(zip(self.file.ids, self.file.rows, self.tokens, strict=True), 1):
            chat = None if isinstance(row.prompt, str) else row.prompt
            columns = {"number": number, "prompt": chat[-1]["content"] if chat else row.prompt, "messages": chat}
            columns |= {self.names[column]: value for column, value in row.cells.items()}
            prompts[name] = EncodedPrompt(tokens, repeats[tokens.tobytes()], columns)
            repeats[tokens.tobytes()] += 1
        return prompts

    def provenance(self) -> dict[str, Any]:
        return {"sent_as": self.file.sent_as, "arm_order": self.config.arms}
