"""Where a model's files come from: a folder, or one commit on Hugging Face."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash, file_hash

_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]


@dataclass(frozen=True)
class Source:
    location: str
    revision: str  # the commit, or a hash of the folder's weights and configuration
    is_folder: bool

    @classmethod
    def find(cls, path: str, revision: str | None = None) -> "Source":
        """Pins the model, so that every node loads the same one. It downloads no weights."""
        folder = Path(path).expanduser()
        if folder.is_dir():
            return cls(str(folder.resolve()), _folder_hash(folder), is_folder=True)
        require(path.count("/") <= 1 and not path.startswith((".", "/", "~")), f"model.path: no folder {path}.")
        return cls(path, _download(path, revision, _SMALL_FILES).name, is_folder=False)

    def small_files(self) -> Path:
        """A folder with the configuration and the tokenizer."""
        return Path(self.location) if self.is_folder else _download(self.location, self.revision, _SMALL_FILES)

    def weights(self) -> Path:
        """A folder on this machine with everything. The hub's cache and its locks make that one download a node."""
        if self.is_folder:
            folder = Path(self.location)
            require(folder.is_dir(), f"A worker's node has no {folder}. Copy the model there, or use a hub name.")
        else:
            folder = _download(self.location, self.revision, [*_SMALL_FILES, "*.safetensors"])
        require(any(folder.glob("*.safetensors")), f"{self.location} has no weights in safetensors files.")
        return folder


def _folder_hash(folder: Path) -> str:
    weights = sorted(folder.glob("*.safetensors"))
    require((folder / "config.json").is_file(), f"model.path: {folder} has no config.json.")
    require(weights, f"model.path: {folder} has no weights in safetensors files.")
    with ThreadPoolExecutor(8) as threads:
        return content_hash(list(threads.map(file_hash, [folder / "config.json", *weights])))


def _download(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import errors, snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]))
    except errors.GatedRepoError as error:
        raise Refusal(
            f"{name} is gated. Accept its licence at https://huggingface.co/{name}, "
            "then set HF_TOKEN or run `hf auth login`."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise Refusal(
            f"model.path: {name} is neither a folder nor a model on Hugging Face that you can read."
        ) from error
    except (OSError, errors.HfHubHTTPError) as error:
        raise Refusal(f"Can't fetch {name} from Hugging Face: {str(error).strip().splitlines()[0]}") from error
