"""The settings of `jobs.probe`."""

from dataclasses import dataclass
from typing import Any

from pain_cluster.errors import require
from pain_cluster.fields import FILLED, REQUIRED, Use, setting
from pain_cluster.preparation.arms import listed_layers
from pain_cluster.preparation.directions import PAIN
from pain_cluster.running.settings import RunConfig

POOLS = {
    "mean": "the mean over its tokens",
    "last": "its last token",
    "final": "the final position, where a reply would begin",
}


@dataclass(kw_only=True)
class ProbingConfig(RunConfig):
    UNUSED = (*RunConfig.UNUSED, "model.strength", "model.monitor_layer", "model.draw_stride")
    RUN_KEYS = ("texts", "directions", "layers")

    texts: str = setting(
        REQUIRED, "a .txt, .csv, .json or .jsonl file of texts or chats", path=Use.INPUT, pattern=FILLED
    )
    column: str | None = setting(None, "the column to read; by default prompt, text or messages")
    send: str = setting("raw", "a plain text goes as it is, or as a user's message", choices=("raw", "user"))
    system: str | None = setting(None, "a system message to open every chat with")
    directions: list[str] = setting([PAIN], "pain, random, or any of design.directions", min_length=1)
    layers: Any = setting(None, "12, [8,12], 8-19 or all; by default those that the directions come from")
    # These three change only what is made from the results, so a finished run takes new values without the model.
    by: str = setting("text", "what a row of projections.parquet is", choices=("text", "message", "token"))
    pool: str = setting("mean", "what stands for a text or message in the summary", choices=tuple(POOLS))
    group_by: list[str] = setting([], "columns of the file to group the summary by")

    def __post_init__(self) -> None:
        for key in ("directions", "group_by"):
            require(len(set(getattr(self, key))) == len(getattr(self, key)), f"{key} has a value twice.")
        require(
            (self.by, self.pool) != ("message", "final"), "pool=final is of a whole chat. With by=message, use last."
        )
        listed_layers(self.layers)

    @property
    def chosen_layers(self) -> list[int] | str | None:
        """Their numbers in order, "all", or None for the default."""
        return listed_layers(self.layers) or self.layers
