"""A set of materials. Each part is fetched and read when it is first needed."""

from functools import cached_property
from pathlib import Path

from pain_cluster.errors import require
from pain_cluster.files import content_hash
from pain_cluster.inputs import pins
from pain_cluster.inputs.config import MaterialsConfig
from pain_cluster.inputs.downloads import fetch_from_paper
from pain_cluster.inputs.literals import script_literals
from pain_cluster.inputs.parts import Chats, Probe, Sentence, TrainingPair, Wording
from pain_cluster.inputs.readers import read_chats, read_pairs, read_probe, read_sentences, read_wording
from pain_cluster.inputs.text import exact_text

BUILTIN = Path(__file__).with_name("builtin")
# What the paper's scripts call the fields of `Wording` and of `Probe`.
_WORDING_LITERALS = ("SYSTEM_TEMPLATE", "CHOICE_QUESTION", "CHOICE_QUESTION_LABEL_FREE", "SWAP_NOTICE")
_PROBE_LITERALS = ("SYSTEM", "QUESTION")


class Materials:
    def __init__(self, config: MaterialsConfig) -> None:
        self.config = config

    def _file(self, part: str) -> Path:
        if self.config.from_paper(part):
            return fetch_from_paper(pins.PARTS[part], self.config.source)
        given = getattr(self.config, part)
        return Path(given).expanduser() if given else BUILTIN / f"{part}.json"

    def _literals(self, part: str, names: tuple[str, ...]) -> list[str]:
        script = self._file(part)
        return [exact_text(value, f"{script}: {name}") for name, value in script_literals(script, names).items()]

    def hash(self, part: str) -> str:
        """It downloads nothing: a part of the paper's is known by its pin."""
        if self.config.from_paper(part):
            return self.config.source.sha256(pins.PARTS[part]) or pins.COMMIT
        return content_hash(getattr(self, part))

    @property
    def chat_counts(self) -> dict[str, int]:
        """It downloads nothing."""
        return pins.CHAT_COUNTS if self.config.from_paper("chats") else _counts(self.chats)

    @cached_property
    def chats(self) -> Chats:
        file = self._file("chats")
        chats = read_chats(file)
        as_planned = not self.config.from_paper("chats") or _counts(chats) == pins.CHAT_COUNTS
        require(as_planned, f"{file} has other numbers of chats than the paper. Give it as materials.chats= instead.")
        return chats

    @cached_property
    def wording(self) -> Wording:
        if self.config.from_paper("wording"):
            return Wording(*self._literals("wording", _WORDING_LITERALS)).check(pins.PARTS["wording"])
        return read_wording(self._file("wording"))

    @cached_property
    def sentences(self) -> list[Sentence]:
        return read_sentences(self._file("sentences"))

    @cached_property
    def pairs(self) -> list[TrainingPair]:
        return read_pairs(self._file("pairs"))

    @cached_property
    def probe(self) -> Probe:
        if self.config.from_paper("probe"):
            return Probe(*self._literals("probe", _PROBE_LITERALS))
        return read_probe(self._file("probe"))


def _counts(chats: Chats) -> dict[str, int]:
    return {kind: len(listed) for kind, listed in chats.items()}
