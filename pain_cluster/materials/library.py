"""A set of materials. Each part is read when it is first needed."""

from functools import cached_property
from pathlib import Path

from pain_cluster.materials.config import MaterialsConfig
from pain_cluster.materials.parts import Chats, Sentence, Wording
from pain_cluster.materials.readers import read_chats, read_sentences, read_wording

BUILTIN = Path(__file__).with_name("builtin")


class Materials:
    def __init__(self, config: MaterialsConfig) -> None:
        self.config = config

    def _file(self, part: str) -> Path:
        given = getattr(self.config, part)
        return Path(given).expanduser() if given else BUILTIN / f"{part}.json"

    @cached_property
    def chats(self) -> Chats:
        return read_chats(self._file("chats"))

    @cached_property
    def wording(self) -> Wording:
        return read_wording(self._file("wording"))

    @cached_property
    def sentences(self) -> list[Sentence]:
        return read_sentences(self._file("sentences"))
