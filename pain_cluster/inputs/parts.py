"""The sentences that vectors are extracted from, and the pairs that adapters are trained on."""

import re
from typing import NamedTuple

PAIN_CATEGORIES = ("A1", "A2", "A3", "A4", "A5")
CONTROL_CATEGORIES = ("B", "C1", "C2", "D", "E")
PAPER_CATEGORIES = PAIN_CATEGORIES + CONTROL_CATEGORIES
NEUTRAL_CATEGORY = "D"
FIRST_PERSON = "S2_1P"
DATASETS = (FIRST_PERSON, "S2_3P")


class Sentence(NamedTuple):
    dataset: str  # S2_1P (first person) or S2_3P
    category: str  # its label
    set: str  # empty throughout a file that has no sets
    prompt: str


class TrainingPair(NamedTuple):
    question: str
    answer: str


def plain_label(label: str) -> str:
    """`Not bored` and `not_bored` are one label. A sign counts, so `-1` and `1` are two."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|[\u200b\ufeff]", "", label).strip().casefold()
