"""Which words and data a run uses."""

from dataclasses import dataclass, field

from pain_cluster.errors import require_known
from pain_cluster.inputs.downloads import PaperSource


@dataclass
class MaterialsConfig:
    PARTS = ("chats", "wording", "sentences", "pairs", "probe")

    name: str = "builtin"
    # A file here replaces that one part of the set.
    chats: str | None = None
    wording: str | None = None
    sentences: str | None = None  # that vectors are extracted from
    pairs: str | None = None  # that adapters are trained on
    probe: str | None = None  # the question that jobs.calibrate asks
    source: PaperSource = field(default_factory=PaperSource)

    def __post_init__(self) -> None:
        require_known("materials.name", [self.name], ("builtin", "paper"))

    def from_paper(self, part: str) -> bool:
        return self.name == "paper" and not getattr(self, part)

    def summary(self) -> str:
        return ", ".join([self.name, *(f"{part} from {file}" for part in self.PARTS if (file := getattr(self, part)))])
