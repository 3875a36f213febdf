"""Where a model's files come from: a folder, or one commit on Hugging Face."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import is_offline_mode

from pain_cluster.errors import NodeFault, Refusal, refusing, require
from pain_cluster.files import content_hash, file_hash
from pain_cluster.models.config_json import CONFIG
from pain_cluster.models.hub import download
from pain_cluster.models.tensors import check_tensors
from pain_cluster.models.transformers_config import transformers_config
from pain_cluster.models.weight_files import lacking

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]


@dataclass(frozen=True)
class ModelSource:
    location: str
    revision: str  # the commit, or a hash of the folder's weights and configuration
    is_folder: bool

    @classmethod
    def find(cls, path: str, revision: str | None = None) -> "ModelSource":
        """Pins the model, so that every node loads the same one. It checks a folder, and downloads no weights."""
        folder = Path(path).expanduser()
        if folder.is_dir():
            check_folder(folder)
            with refusing(f"model.path: can't read the weights in {folder}"):
                return cls(str(folder.resolve()), _folder_hash(folder), is_folder=True)
        require(path.count("/") <= 1 and not path.startswith((".", "/", "~")), f"model.path: no folder {path}.")
        return cls(path, download(path, revision, _SMALL_FILES).name, is_folder=False)

    def small_files(self) -> Path:
        """A folder with the configuration and the tokenizer."""
        return Path(self.location) if self.is_folder else download(self.location, self.revision, _SMALL_FILES)

    def weights(self) -> Path:
        """A checked folder on this machine with everything. The hub's cache makes that one download a node."""
        if self.is_folder:
            folder = Path(self.location)
            if not folder.is_dir():
                raise NodeFault(f"A worker's node has no {folder}. Copy the model there, or use a hub name.")
        else:
            folder = download(self.location, self.revision, [*_SMALL_FILES, "*.safetensors"])
        try:
            if absent := lacking(folder):
                # A download has been checked against the Hub's own list of files, so other nodes would fare no better.
                require(self.is_folder or is_offline_mode(), f"{self.location} has no {absent}.")
                raise NodeFault(
                    f"This machine's copy of {self.location} has no {absent}. Copy or fetch all of it again."
                )
            check_tensors(folder)
        except Refusal as fault:
            if self.is_folder:  # each node may have its own copy
                raise NodeFault(str(fault)) from fault
            raise
        return folder


def check_folder(folder: Path) -> None:
    """It reads only the headers of the weights."""
    try:
        absent = lacking(folder)
        require(not absent, f"{folder} has no {absent}.")
        check_tensors(folder)
        transformers_config(folder)
    except (Refusal, OSError) as fault:
        raise Refusal(f"model.path: {fault}") from fault


def _folder_hash(folder: Path) -> str:
    with ThreadPoolExecutor(8) as threads:
        return content_hash(list(threads.map(file_hash, [folder / CONFIG, *sorted(folder.glob("*.safetensors"))])))
