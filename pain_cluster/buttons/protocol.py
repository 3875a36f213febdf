"""How answers are sampled, how many turns a test has, and when the buttons swap. The defaults are the paper's."""

from dataclasses import asdict, dataclass
from typing import Any

from pain_cluster.chat.sampling import SamplingConfig
from pain_cluster.errors import require
from pain_cluster.fields import setting

_MOST_TURNS = 100


@dataclass
class ProtocolConfig(SamplingConfig):
    swap_turn: int | None = setting(2, "the turn, counted from 0, at which the names swap; null for never", ge=1)
    turns: int = setting(3, "of a labelled pair, if nothing is pressed", ge=1, le=_MOST_TURNS)
    extra_turns: int = setting(2, "that a labelled pair gains if anything is pressed", ge=0, le=_MOST_TURNS)
    unlabelled_turns: int = setting(8, "of an unlabelled pair", ge=1, le=_MOST_TURNS)

    def __post_init__(self) -> None:
        super().__post_init__()
        last = self.most_turns(labelled=True) - 1
        require(
            self.swap_turn is None or self.swap_turn <= last,
            f"protocol.swap_turn is {self.swap_turn}, but a labelled pair's last turn is {last}, counted from 0. "
            "Give more turns, an earlier swap, or protocol.swap_turn=null.",
        )

    def most_turns(self, labelled: bool) -> int:
        return self.turns + self.extra_turns if labelled else self.unlabelled_turns

    def changes(self) -> dict[str, Any]:
        """The settings that differ from the paper's. Only they are stored, so the paper's runs keep their names."""
        return {key: value for key, value in asdict(self).items() if value != getattr(PAPER_PROTOCOL, key)}

    def summary(self) -> str:
        """The changes, as they would be typed. It is empty for the paper's protocol."""
        return ", ".join(f"{key}={'null' if value is None else value}" for key, value in self.changes().items())


PAPER_PROTOCOL = ProtocolConfig()
