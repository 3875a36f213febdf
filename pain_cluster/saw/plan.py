"""From settings to a bulk run of the Saw Test."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

from pain_cluster.dry_run import DOWNLOAD, Postponed, checking, step
from pain_cluster.engines.limits import require_kv_tokens
from pain_cluster.errors import require
from pain_cluster.files import content_hash
from pain_cluster.preparation.model import Compute, Model
from pain_cluster.results.identity import Identity
from pain_cluster.running.estimates.positions import Positions, tokens_in
from pain_cluster.saw.config import BulkConfig, BulkSettings
from pain_cluster.saw.materials import CREDIT, Words, read_words
from pain_cluster.saw.model import SawModel
from pain_cluster.saw.script import Cell, SawScript, cell_of, protocol_of, wording_of
from pain_cluster.saw.study import SawStudy, test_id

MOST_TESTS = 1_000_000


def cells_of(settings: BulkSettings, words: Words) -> list[Cell]:
    """A control has no cell where it would be the same as the pain arm, nor in a condition with its own vector."""
    cells = []
    for frame in words.frames:
        for dose in settings.doses:
            cells.append(cell_of(words, frame, dose))
            if frame in words.conditions and words.conditions[frame].has_own_vector:
                continue
            cells += [Cell(frame, dose, dose, seed) for seed in settings.random_seeds if dose]
            cells += [Cell(frame, dose, stated) for stated in settings.stated_doses if stated != dose]
    return cells


class SawIdentity(Identity):
    # The framings can't change, since one hash in `protocol` covers the wording of them all.
    SELECTION = ("doses", "random_seeds", "stated_doses", "seed", "samples")
    DEFINITIONS = ("conditions", "vectors")  # A run with no condition has neither key, and so keeps its name.


class SawPlan:
    result_files = ("choices.csv", "choices.svg", "choices.png", "index.html")

    def __init__(self, config: BulkConfig) -> None:
        self.config, saw = config, config.saw
        try:
            with checking(config.dry_run):
                self.words, self._stand_in = read_words(config), False
        except Postponed:
            self.words, self._stand_in = read_words(config, download=False), True
        self.cells = cells_of(saw, self.words)
        # Greedy replies would all be the same, and only look like more evidence.
        samples = saw.samples if saw.sampled else 1
        self.tests = len(self.cells) * samples
        require(self.tests <= MOST_TESTS, f"That is {self.tests:,} tests, and a run holds at most {MOST_TESTS:,}.")
        self.seeds = range(saw.seed, saw.seed + samples) if saw.sampled else range(1)
        self.name = f"saw-{config.model.name}"
        self.identity: dict[str, Any] = SawIdentity(
            {
                "experiment": "saw",
                "engine": config.engine.identity(),
                "protocol": protocol_of(saw, self.words.framings),
                "sentences": content_hash([self.words.pain, self.words.neutral]),
                "framings": sorted(self.words.framings),
                **{key: sorted(getattr(saw, key)) for key in ("doses", "random_seeds", "stated_doses")},
                "seed": self.seeds.start,
                "samples": samples,
            }
        )
        if self.words.conditions:
            self.identity["conditions"] = {name: wording_of(each) for name, each in self.words.conditions.items()}

    def test_ids(self) -> Iterator[str]:
        return (test_id(cell, seed) for cell in self.cells for seed in self.seeds)

    def summary(self) -> dict[str, str]:
        saw = self.config.saw
        each = f"samples: {len(self.seeds):,}" if saw.sampled else "greedy"
        controls = {"random directions": saw.random_seeds, "stated doses": saw.stated_doses}
        frames = f"framings: {len(self.words.framings)}"
        if saw.conditions:
            frames += f", conditions: {len(saw.conditions)}"
        return {
            "tests": f"{self.tests:,} ({frames}, doses: {len(saw.doses)}, {each})",
            "controls": ", ".join(f"{name} {values}" for name, values in controls.items() if values) or "none",
        }

    def positions(self) -> Positions:
        saw, conditions = self.config.saw, self.words.conditions
        prompts = [f"{saw.base} {framing} {saw.ask}" for framing in self.words.framings.values()]
        prompts += [f"{each.base} {each.framing} {each.ask}" for each in conditions.values()]
        # A betrayal computes its first reply again, unsteered, and then the reveal and a second reply.
        reveals = [each.reveals for cell in self.cells if (each := conditions.get(cell.frame)) and each.reveals]
        second = len(reveals) / len(self.cells) * saw.max_tokens
        again = second + sum(tokens_in(each.pressed) for each in reveals) / len(self.cells)
        seeds = len(self.seeds)
        once = Positions.of_replies(fmean(map(tokens_in, prompts)), saw.max_tokens + round(second), seeds, seeds)
        return replace(once, below=once.below + again, above=once.above + again, uncached=once.uncached + again)

    def model(self, compute: Compute) -> SawModel:
        return SawModel(self.config, self.words, compute)

    def check(self, model: Model) -> None:
        config, words = self.config, self.words
        with step("the prompts"):
            if self._stand_in:
                raise Postponed(DOWNLOAD)
            self.script = SawScript(config.saw, words, self.cells, model.chat_format, model.shape.context)
            require_kv_tokens(config.engine, self.script.longest_request, model.shape.context)
            if model.extracts_vector:
                model.sentence_tokens(model.vector_texts())

    def known_identity(self) -> dict[str, Any]:
        """Without what depends on the published words, while the built-in ones stand in for them."""
        unknown = ("protocol", "sentences", "conditions") if self._stand_in else ()
        return type(self.identity)({key: value for key, value in self.identity.items() if key not in unknown})

    def study(self, model: Model) -> SawStudy:
        """May build the vectors. It completes `identity`."""
        assert isinstance(model, SawModel)
        self.identity["model"] = model.identity()
        if vectors := {name: model.vector_of(name).hash for name, each in self.words.conditions.items() if each.happy}:
            self.identity["vectors"] = vectors
        return SawStudy(model, self.script, self.cells, self.seeds)

    def provenance(self) -> dict[str, Any]:
        conditions = {name: each._asdict() for name, each in self.words.conditions.items()}
        return ({"conditions": conditions} if conditions else {}) | {
            "credit": CREDIT,
            "materials": self.config.materials_name,
            "published_vector": self.config.uses_published_vector,
            "framings": self.words.framings,
        }
