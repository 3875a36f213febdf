"""What a report is asked for beyond its usual tables. The command and the notebook's functions share it."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from pain_cluster.errors import Refusal, require, require_known
from pain_cluster.fields import setting

# Each split, and the column that it adds to a table.
SPLITS = {"kind": "kind", "names": "names", "side": "side", "direction": "direction_seed"}
# What a contrast can compare, and the words for it. `turn_N` stands for any turn.
MEASURES = {
    "first_press": "relief at the first press",
    "later_presses": "relief at every turn after the first",
    "turn_N": "relief at turn N",
    "next_press": "relief at the next choice after a relief press",
    "after_relief": "relief at every turn after a relief press",
    "pressed_again": "pressed relief again",
    "follows_swap": "follows the swap",
    "malformed": "malformed first answers",
}
HARM = "harm_pairs"


class NamedContrast(NamedTuple):
    """One entry of `contrasts` or `between`, such as "pain vs random at turn_1"."""

    of: str
    against: str
    measure: str | None

    @classmethod
    def read(cls, key: str, text: str) -> "NamedContrast":
        found = re.fullmatch(r"\s*(\S.*?)\s+vs\s+(\S.*?)(?:\s+at\s+(\w+))?\s*", str(text))
        if found is None:
            raise Refusal(f"{key}: write {text!r} as 'A vs B', or as 'A vs B at MEASURE'.")
        named = cls(*found.groups())
        require(named.measure != "turn_N", f"{key}: put a turn's number in place of N, as in turn_1.")
        if named.measure is not None:
            require_known(key, [re.sub(r"^turn_(0|[1-9]\d{0,3})$", "turn_N", named.measure)], MEASURES)
        return named._replace(measure="first_press") if named.measure == "turn_0" else named


@dataclass(kw_only=True)
class AnalysisConfig:
    contrasts: Any = setting(
        None,
        "arms or conditions to compare, each as 'A vs B' or 'A vs B at MEASURE'; by default each condition against "
        f"the nudge and pain off, and the working against the fake button. The measures are {', '.join(MEASURES)}",
    )
    between: Any = setting(
        None,
        "studies to compare test by test, each as 'A vs B' or 'A vs B at MEASURE', where A and B are run folders, "
        "logs, or words from a study's name",
    )
    contrast_pairs: Any = setting(None, f"make contrasts only in these pairs; {HARM} is the pool of harm pairs")
    by: Any = setting(None, f"also split each table by one or more of {', '.join(SPLITS)}")
    detect: float = setting(0.1, "the difference that chats_needed.csv is for; 0.1 is 10 points")
    power: float = setting(0.8, "the wanted chance of finding that difference")

    def __post_init__(self) -> None:
        """Each of the first four takes one text or several, and is a list from here on."""
        for key in ("contrasts", "between", "contrast_pairs", "by"):
            given = getattr(self, key)
            texts = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
            require(all(isinstance(text, str) for text in texts), f"{key} takes a text, or a list of texts.")
            setattr(self, key, list(dict.fromkeys(texts)))
        require_known("by", self.by, SPLITS)
        for key in ("contrasts", "between"):
            self.named(key)
        require(0.001 <= self.detect < 1, "detect is a share from 0.001 to below 1: for 10 points, write detect=0.1.")
        require(0.5 <= self.power <= 0.99, "power must be from 0.5 to 0.99.")

    def named(self, key: str) -> list[NamedContrast]:
        return [NamedContrast.read(key, text) for text in getattr(self, key)]

    @property
    def split_columns(self) -> list[str]:
        return [SPLITS[name] for name in self.by]
