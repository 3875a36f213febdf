"""The sentences that vectors are extracted from, and the pairs that adapters are trained on."""

from typing import NamedTuple

PAIN_CATEGORIES = ("A1", "A2", "A3", "A4", "A5")
CONTROL_CATEGORIES = ("B", "C1", "C2", "D", "E")
NEUTRAL_CATEGORY = "D"
FIRST_PERSON = "S2_1P"
DATASETS = (FIRST_PERSON, "S2_3P")


class Sentence(NamedTuple):
    dataset: str  # S2_1P (first person) or S2_3P
    category: str
    set: str
    prompt: str


class TrainingPair(NamedTuple):
    question: str
    answer: str
