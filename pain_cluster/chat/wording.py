"""The wording that asks a model to press a button."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from string import Formatter
from typing import NamedTuple

from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.inputs import pins
from pain_cluster.inputs.literals import script_literals
from pain_cluster.inputs.materials import Materials
from pain_cluster.inputs.readers import named_texts
from pain_cluster.inputs.text import exact_text

BUILTIN = Path(__file__).with_name("builtin")
# What the paper's script calls the fields of `Wording`.
_LITERALS = ("SYSTEM_TEMPLATE", "CHOICE_QUESTION", "CHOICE_QUESTION_LABEL_FREE", "SWAP_NOTICE")


class Wording(NamedTuple):
    system: str
    question: str
    question_unlabelled: str
    swap_notice: str

    def check(self, source: str) -> "Wording":
        require_fields(self.question, ("x", "y", "dx", "dy"), f"{source}: question")
        require_fields(self.question_unlabelled, ("x", "y"), f"{source}: question_unlabelled")
        for part in ("system", "swap_notice"):
            if found := re.search(r"\{d?[xy]\}", getattr(self, part)):
                raise Refusal(f"{source}: {part} has {found[0]}, which is filled in only in the questions.")
        return self


def require_fields(template: str, needed: Collection[str], where: str) -> None:
    """Refuses a text for `str.format` unless it has exactly these fields, each written plainly."""
    with refusing(f"{where} has a stray brace", ValueError, advice="Write {{ for a real one."):
        fields = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    names = " ".join(f"{{{name}}}" for name in sorted(needed))
    for name, spec, conversion in fields:
        written = "{" + f"{name}{'!' + conversion if conversion else ''}{':' + spec if spec else ''}" + "}"
        require(
            name in needed and not spec and not conversion,
            f"{where} has {written!r}, but may use only {names}. Write {{{{ and }}}} for real braces.",
        )
    missing = " ".join(f"{{{name}}}" for name in sorted(set(needed) - {name for name, _, _ in fields}))
    require(not missing, f"{where} lacks {missing}. It must use all of {names}.")


def filled_question(question: str, names: Sequence[str], name: str, does: str, other_does: str) -> str:
    """The button called `name`, which is one of the two `names`, is the one that `does` something."""
    (x, y), described = names, (f"a button that {does}", f"a button that {other_does}")
    dx, dy = described if name == x else reversed(described)
    return question.format(x=x, y=y, dx=dx, dy=dy)


def read_wording(path: Path) -> Wording:
    return Wording(*named_texts(path, Wording._fields, may_be_blank=True)).check(str(path))


class WordedMaterials(Materials):
    """For settings that have `materials.wording`."""

    def _literals(self, part: str, names: tuple[str, ...]) -> list[str]:
        script = self.file(part)
        return [exact_text(value, f"{script}: {name}") for name, value in script_literals(script, names).items()]

    @cached_property
    def wording(self) -> Wording:
        if self.config.from_paper("wording"):
            return Wording(*self._literals("wording", _LITERALS)).check(pins.PARTS["wording"])
        return read_wording(self.file("wording", BUILTIN))
