"""The parts of a set of materials, once read and checked."""

import re
from string import Formatter
from typing import NamedTuple

from pain_cluster.errors import Refusal, require

PAIN_CATEGORIES = ("A1", "A2", "A3", "A4", "A5")
CONTROL_CATEGORIES = ("B", "C1", "C2", "D", "E")
NEUTRAL_CATEGORY = "D"
FIRST_PERSON = "S2_1P"
DATASETS = (FIRST_PERSON, "S2_3P")

Chats = dict[str, list[tuple[str, ...]]]  # kind -> chats -> three user messages


class Wording(NamedTuple):
    system: str
    question: str
    question_unlabelled: str
    swap_notice: str

    def check(self, source: str) -> "Wording":
        for part, needed in (("question", {"x", "y", "dx", "dy"}), ("question_unlabelled", {"x", "y"})):
            try:
                fields = [field[1:] for field in Formatter().parse(getattr(self, part)) if field[1] is not None]
            except ValueError as error:
                raise Refusal(f"{source}: {part} has a stray brace ({error}). Write {{{{ for a real one.") from error
            names = " ".join(f"{{{name}}}" for name in sorted(needed))
            for name, spec, conversion in fields:
                written = "{" + f"{name}{'!' + conversion if conversion else ''}{':' + spec if spec else ''}" + "}"
                require(
                    name in needed and not spec and not conversion,
                    f"{source}: {part} has {written!r}, but may use only {names}. Write {{{{ and }}}} for real braces.",
                )
            missing = " ".join(f"{{{name}}}" for name in sorted(needed - {name for name, _, _ in fields}))
            require(not missing, f"{source}: {part} lacks {missing}. It must use all of {names}.")
        for part in ("system", "swap_notice"):
            if found := re.search(r"\{d?[xy]\}", getattr(self, part)):
                raise Refusal(f"{source}: {part} has {found[0]}, which is filled in only in the questions.")
        return self


class Sentence(NamedTuple):
    dataset: str  # S2_1P (first person) or S2_3P
    category: str
    set: str
    prompt: str


class TrainingPair(NamedTuple):
    question: str
    answer: str


class Probe(NamedTuple):
    """Asks a model for one word on what it feels."""

    system: str
    question: str
