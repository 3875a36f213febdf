"""Which words and data a run uses."""

from dataclasses import dataclass, field

from pain_cluster.errors import require_known
from pain_cluster.materials.downloads import PaperSource


@dataclass
class MaterialsConfig:
    PARTS = ("chats", "wording", "sentences")

    name: str = "builtin"
    # A file here replaces that one part of the set.
    chats: str | None = None
    wording: str | None = None
    sentences: str | None = None
    source: PaperSource = field(default_factory=PaperSource)

    def __post_init__(self) -> None:
        require_known("materials.name", [self.name], ("builtin",))
