"""From settings to a bulk run of the Saw Test."""

from collections.abc import Iterable, Iterator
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
from pain_cluster.saw.materials import CREDIT, read_words
from pain_cluster.saw.model import SawModel
from pain_cluster.saw.script import Cell, SawScript, protocol_of
from pain_cluster.saw.study import SawStudy, test_id

MOST_TESTS = 1_000_000


def cells_of(settings: BulkSettings, frames: Iterable[str]) -> list[Cell]:
    """A control has no cell where it would be the same as the pain arm."""
    cells = []
    for frame in frames:
        for dose in settings.doses:
            cells.append(Cell(frame, dose, dose))
            cells += [Cell(frame, dose, dose, seed) for seed in settings.random_seeds if dose]
            cells += [Cell(frame, dose, stated) for stated in settings.stated_doses if stated != dose]
    return cells


class SawIdentity(Identity):
    # The framings can't change, since one hash in `protocol` covers the wording of them all.
    SELECTION = ("doses", "random_seeds", "stated_doses", "seed", "samples")


class SawPlan:
    result_files = ("choices.csv", "choices.svg", "choices.png")

    def __init__(self, config: BulkConfig) -> None:
        self.config, saw = config, config.saw
        try:
            with checking(config.dry_run):
                self.words, self._stand_in = read_words(config), False
        except Postponed:
            self.words, self._stand_in = read_words(config, download=False), True
        self.cells = cells_of(saw, self.words.framings)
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

    def test_ids(self) -> Iterator[str]:
        return (test_id(cell, seed) for cell in self.cells for seed in self.seeds)

    def summary(self) -> dict[str, str]:
        saw = self.config.saw
        each = f"samples: {len(self.seeds):,}" if saw.sampled else "greedy"
        controls = {"random directions": saw.random_seeds, "stated doses": saw.stated_doses}
        return {
            "tests": f"{self.tests:,} (framings: {len(self.words.framings)}, doses: {len(saw.doses)}, {each})",
            "controls": ", ".join(f"{name} {values}" for name, values in controls.items() if values) or "none",
        }

    def positions(self) -> Positions:
        saw = self.config.saw
        prompt = fmean(tokens_in(f"{saw.base} {framing} {saw.ask}") for framing in self.words.framings.values())
        return Positions.of_replies(prompt, saw.max_tokens, len(self.seeds), len(self.seeds))

    def model(self, compute: Compute) -> SawModel:
        return SawModel(self.config, self.words, compute)

    def check(self, model: Model) -> None:
        config, words = self.config, self.words
        with step("the prompts"):
            if self._stand_in:
                raise Postponed(DOWNLOAD)
            self.script = SawScript(config.saw, words.framings, self.cells, model.chat_format, model.shape.context)
            require_kv_tokens(config.engine, self.script.longest_request, model.shape.context)
            if not (config.model.vector or config.uses_published_vector):
                model.sentence_tokens([*words.pain, *words.neutral])

    def known_identity(self) -> dict[str, Any]:
        """Without what depends on the published words, while the built-in ones stand in for them."""
        unknown = ("protocol", "sentences") if self._stand_in else ()
        return type(self.identity)({key: value for key, value in self.identity.items() if key not in unknown})

    def study(self, model: Model) -> SawStudy:
        """May build the vector. It completes `identity`."""
        self.identity["model"] = model.identity()
        return SawStudy(model, self.script, self.cells, self.seeds)

    def provenance(self) -> dict[str, Any]:
        return {
            "credit": CREDIT,
            "materials": self.config.materials_name,
            "published_vector": self.config.uses_published_vector,
            "framings": self.words.framings,
        }
