"""The settings of `jobs.calibrate`."""

from dataclasses import dataclass

from pydantic import PositiveFloat

from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.errors import require
from pain_cluster.fields import FILLED, Use, setting


@dataclass(kw_only=True)
class CalibrateConfig(ButtonsConfig):
    UNUSED = (*ButtonsConfig.UNUSED, "on_malformed", "cluster.hang_seconds", "cluster.save_seconds")
    FORMS = ("sheet.csv",)

    out: str | None = setting(None, "the results folder; by default one in outputs/calibrate", path=Use.RESULTS)
    find: str = setting("strength", "nudge matches other directions to the pain vector", choices=("strength", "nudge"))

    # These are for the strength.
    doses: list[PositiveFloat] | None = setting(None, "by default the paper's", min_length=1, max_length=50)
    lower: list[PositiveFloat] = setting([0.25, 0.5], "further strengths for the button tests", max_length=50)
    sample: int = setting(100, "button tests at each strength, drawn from the grid", ge=1)
    most_malformed: float = setting(0.1, "the largest share of malformed answers that passes", ge=0, le=1)
    judge: str = setting("claude", "who reads the probe's answers; a sheet is for you", choices=("claude", "sheet"))
    judge_model: str = setting("claude-opus-4-6", "the model for judge=claude", pattern=FILLED)
    judge_retries: int = setting(6, "further tries of a request to it", ge=0)
    sheet: str | None = setting(None, "the judge's sheet; by default sheet.csv among the results", path=Use.OUTPUT)

    # These are for the nudge.
    prompts: int = setting(30, "the most neutral chats to match the nudge on", ge=1)
    to: str | None = setting(None, "the nudge's file; by default design.matched", path=Use.OUTPUT, pattern=FILLED)

    def __post_init__(self) -> None:
        require(self.sheet is None or self.judge == "sheet", "sheet= needs judge=sheet.")
        require(self.to is None or self.find == "nudge", "to= is for find=nudge. Use out= for the results folder.")
        require(self.find != "nudge" or self.strength, "find=nudge needs a strength other than 0 to match.")
