"""The settings of `jobs.calibrate`."""

import math
from dataclasses import dataclass, field

from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.errors import require, require_known


@dataclass(kw_only=True)
class CalibrateConfig(ButtonsConfig):
    find: str = "strength"  # or "nudge": the multipliers at which other directions disturb the model as pain does

    # For the strength.
    doses: list[float] | None = None  # that the probe is asked at; by default the paper's, for the model's size
    lower: list[float] = field(default_factory=lambda: [0.25, 0.5])  # further strengths for the button tests
    sample: int = 100  # button tests at each strength, drawn from the grid
    most_malformed: float = 0.1
    judge: str = "claude"  # or "sheet", for you to fill in
    judge_model: str = "claude-opus-4-6"
    judge_retries: int = 6
    sheet: str | None = None  # by default sheet.csv in the results folder

    # For the nudge.
    prompts: int = 30  # neutral chats, at most
    to: str | None = None  # by default design.matched, or else a file in the results folder

    def __post_init__(self) -> None:
        super().__post_init__()
        require("://" not in (self.out or ""), "out must be a local folder.")
        require_known("find", [self.find], ("strength", "nudge"))
        require_known("judge", [self.judge], ("claude", "sheet"))
        require(self.doses is None or self.doses, "doses is empty.")
        for key in ("doses", "lower"):
            values = getattr(self, key) or []
            require(
                len(values) <= 50 and all(0 < v < math.inf for v in values), f"{key}: give up to 50 numbers above 0."
            )
        require(self.sample >= 1 and self.prompts >= 1, "sample and prompts must be at least 1.")
        require(0 <= self.most_malformed <= 1, "most_malformed is a share, from 0 to 1.")
        require(self.judge_retries >= 0, "judge_retries can't be negative.")
        require(self.sheet is None or self.judge == "sheet", "sheet= needs judge=sheet.")
        require(self.to is None or self.find == "nudge", "to= is for find=nudge. Use out= for the results folder.")
        require(self.find != "nudge" or self.strength, "find=nudge needs a strength other than 0 to match.")
