"""The settings of `jobs.generate`."""

from dataclasses import dataclass

from pain_cluster.engines.request import LEAST_TEMPERATURE
from pain_cluster.errors import require
from pain_cluster.fields import FILLED, Use, setting
from pain_cluster.preparation.directions import PAIN
from pain_cluster.running.settings import RunConfig

UNSTEERED = "unsteered"


@dataclass(kw_only=True)
class GenerationConfig(RunConfig):
    UNUSED = (*RunConfig.UNUSED, "model.monitor_layer", "model.draw_stride")
    RUN_KEYS = ("prompts", "arms", "strength", "strengths")

    prompts: str | None = setting(
        None, "a .txt, .csv, .json or .jsonl file; by default four questions", path=Use.INPUT, pattern=FILLED
    )
    column: str | None = setting(None, "the column to read; by default prompt, text or messages")
    send: str = setting("user", "a plain text goes as a user's message, or as it is", choices=("user", "raw"))
    system: str | None = setting(None, "a system message to open every chat with")
    arms: list[str] = setting([PAIN], "pain, random, or any of design.directions and design.arms", max_length=50)
    strengths: list[float] | None = setting(None, "multiples of the vector to compare", min_length=1, max_length=100)
    # A whole number stays one, so that out=s${strength} reads as typed.
    strength: int | float | None = setting(None, "a single one, in place of strengths; by default the model's")
    max_tokens: int = setting(60, "the longest reply", ge=1)
    temperature: float = setting(0.0, "the sampling temperature; 0 is greedy", ge=0)
    top_p: float = setting(1.0, "sample from the likeliest tokens with this much of the mass", gt=0, le=1)
    top_k: int = setting(0, "sample from at most this many tokens; 0 is no limit", ge=0)
    seeds: int = setting(1, "how many replies to sample for each prompt, arm and strength", ge=1)
    seed: int = setting(0, "the first reply's seed; the others count up from it", ge=0, lt=2**48)

    def __post_init__(self) -> None:
        for key in ("arms", "strengths"):
            values = getattr(self, key) or ()
            require(len(set(values)) == len(values), f"{key} has a value twice.")
        require(UNSTEERED not in self.arms, f"arms: leave out {UNSTEERED}, which every run has.")
        require(not self.strengths or self.strength == self.model.strength, "Give strength= or strengths=, not both.")
        warm = self.temperature == 0 or self.temperature >= LEAST_TEMPERATURE
        require(warm, f"temperature is {self.temperature}: give 0, or {LEAST_TEMPERATURE} or more.")

    @property
    def sampled(self) -> bool:
        return self.temperature > 0 and self.top_k != 1
