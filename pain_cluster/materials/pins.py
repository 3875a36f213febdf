"""An import path of the first release, kept for users' programs."""

from pain_cluster.buttons.materials import CHAT_COUNTS
from pain_cluster.inputs.pins import (
    ADAPTERS,
    ADAPTERS_COMMIT,
    COMMIT,
    PARTS,
    REPOSITORY,
    SHA256,
    adapter_path,
    vector_path,
)

__all__ = [
    "ADAPTERS",
    "ADAPTERS_COMMIT",
    "CHAT_COUNTS",
    "COMMIT",
    "PARTS",
    "REPOSITORY",
    "SHA256",
    "adapter_path",
    "vector_path",
]
