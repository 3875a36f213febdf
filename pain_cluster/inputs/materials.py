"""The words and data that prepare a model. An experiment adds parts of its own in subclasses."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from pain_cluster.fields import Use, setting
from pain_cluster.files import content_hash
from pain_cluster.inputs import pins
from pain_cluster.inputs.downloads import PaperSource, fetch_from_paper
from pain_cluster.inputs.parts import Sentence, TrainingPair
from pain_cluster.inputs.readers import read_pairs, read_sentences

BUILTIN = Path(__file__).with_name("builtin")


@dataclass
class MaterialsConfig:
    PARTS: ClassVar[tuple[str, ...]] = ("sentences", "pairs")

    name: str = setting("builtin", "the set, of which a file can replace each part", choices=("builtin", "paper"))
    sentences: str | None = setting(None, "a file of sentences to extract vectors from", path=Use.INPUT)
    pairs: str | None = setting(None, "a file of questions and answers to train an adapter on", path=Use.INPUT)
    source: PaperSource = field(default_factory=PaperSource)

    def from_paper(self, part: str) -> bool:
        return self.name == "paper" and not getattr(self, part)

    def summary(self) -> str:
        return ", ".join([self.name, *(f"{part} from {file}" for part in self.PARTS if (file := getattr(self, part)))])


class Materials:
    """Each part is fetched and read when it is first needed."""

    def __init__(self, config: MaterialsConfig) -> None:
        self.config = config

    def file(self, part: str, builtin: Path = BUILTIN) -> Path:
        if self.config.from_paper(part):
            return fetch_from_paper(pins.PARTS[part], self.config.source)
        given = getattr(self.config, part)
        return Path(given).expanduser() if given else builtin / f"{part}.json"

    def hash(self, part: str) -> str:
        """It downloads nothing: a part of the paper's is known by its pin."""
        if self.config.from_paper(part):
            return self.config.source.sha256(pins.PARTS[part]) or pins.COMMIT
        return content_hash(getattr(self, part))

    @cached_property
    def sentences(self) -> list[Sentence]:
        return read_sentences(self.file("sentences"))

    @cached_property
    def pairs(self) -> list[TrainingPair]:
        return read_pairs(self.file("pairs"))
