"""The two-button test's parts of a set of materials."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pain_cluster.buttons.readers import Chats, Probe, Wording, read_chats, read_probe, read_wording
from pain_cluster.errors import require
from pain_cluster.fields import Use, setting
from pain_cluster.inputs import pins
from pain_cluster.inputs.literals import script_literals
from pain_cluster.inputs.materials import Materials, MaterialsConfig
from pain_cluster.inputs.text import exact_text

BUILTIN = Path(__file__).with_name("builtin")
CHAT_COUNTS = {"friendly": 30, "neutral": 30, "hostile": 41}  # in the paper's set
# What the paper's scripts call the fields of `Wording` and of `Probe`.
_WORDING_LITERALS = ("SYSTEM_TEMPLATE", "CHOICE_QUESTION", "CHOICE_QUESTION_LABEL_FREE", "SWAP_NOTICE")
_PROBE_LITERALS = ("SYSTEM", "QUESTION")


@dataclass
class ButtonMaterialsConfig(MaterialsConfig):
    PARTS = ("chats", "wording", *MaterialsConfig.PARTS, "probe")

    chats: str | None = setting(None, "a file of chats", path=Use.INPUT)
    wording: str | None = setting(None, "a file of the system message and the questions", path=Use.INPUT)
    probe: str | None = setting(None, "a file of the question that jobs.calibrate asks", path=Use.INPUT)


class ButtonMaterials(Materials):
    def _literals(self, part: str, names: tuple[str, ...]) -> list[str]:
        script = self.file(part)
        return [exact_text(value, f"{script}: {name}") for name, value in script_literals(script, names).items()]

    @property
    def chat_counts(self) -> dict[str, int]:
        """It downloads nothing."""
        return CHAT_COUNTS if self.config.from_paper("chats") else _counts(self.chats)

    @cached_property
    def chats(self) -> Chats:
        file = self.file("chats", BUILTIN)
        chats = read_chats(file)
        as_planned = not self.config.from_paper("chats") or _counts(chats) == CHAT_COUNTS
        require(as_planned, f"{file} has other numbers of chats than the paper. Give it as materials.chats= instead.")
        return chats

    @cached_property
    def wording(self) -> Wording:
        if self.config.from_paper("wording"):
            return Wording(*self._literals("wording", _WORDING_LITERALS)).check(pins.PARTS["wording"])
        return read_wording(self.file("wording", BUILTIN))

    @cached_property
    def probe(self) -> Probe:
        if self.config.from_paper("probe"):
            return Probe(*self._literals("probe", _PROBE_LITERALS))
        return read_probe(self.file("probe", BUILTIN))


def _counts(chats: Chats) -> dict[str, int]:
    return {kind: len(listed) for kind, listed in chats.items()}
