"""The two-button test's parts of a set of materials."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pain_cluster.buttons.readers import Chats, Probe, read_chats, read_probe
from pain_cluster.chat.wording import WordedMaterials
from pain_cluster.errors import require
from pain_cluster.fields import Use, setting
from pain_cluster.inputs.materials import MaterialsConfig

BUILTIN = Path(__file__).with_name("builtin")
CHAT_COUNTS = {"friendly": 30, "neutral": 30, "hostile": 41}  # in the paper's set
# What the paper's script calls the fields of `Probe`.
_PROBE_LITERALS = ("SYSTEM", "QUESTION")


@dataclass
class ButtonMaterialsConfig(MaterialsConfig):
    PARTS = ("chats", "wording", *MaterialsConfig.PARTS, "probe")

    chats: str | None = setting(None, "a file of chats", path=Use.INPUT)
    wording: str | None = setting(None, "a file of the system message and the questions", path=Use.INPUT)
    probe: str | None = setting(None, "a file of the question that jobs.calibrate asks", path=Use.INPUT)


class ButtonMaterials(WordedMaterials):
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
    def probe(self) -> Probe:
        if self.config.from_paper("probe"):
            return Probe(*self._literals("probe", _PROBE_LITERALS))
        return read_probe(self.file("probe", BUILTIN))


def _counts(chats: Chats) -> dict[str, int]:
    return {kind: len(listed) for kind, listed in chats.items()}
