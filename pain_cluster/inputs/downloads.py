"""Other people's files, fetched once by commit and checked by hash. Nothing in them is ever run."""

import json
import logging
import os
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pain_cluster.dry_run import DOWNLOAD, Postponed, is_checking, is_dry_run
from pain_cluster.errors import refusing, require
from pain_cluster.fields import Use, setting
from pain_cluster.files import file_hash
from pain_cluster.folders import make_once
from pain_cluster.inputs import pins
from pain_cluster.outputs import require_writable

_OFFLINE = "On a machine that is offline, run `python -m jobs.fetch` elsewhere first."
_LARGEST_ARCHIVE = 16 << 30  # unpacked; the 72B adapter is under 2 GiB
# It takes what is being done, and gives a function that is told the bytes so far and in all.
Transfer = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]
_TRANSFER: ContextVar[Transfer | None] = ContextVar("transfer", default=None)


@contextmanager
def downloads_shown(transfer: Transfer) -> Iterator[None]:
    """Within it, the download of an adapter tells `transfer` how far it has come. The other files are small."""
    token = _TRANSFER.set(transfer)
    try:
        yield
    finally:
        _TRANSFER.reset(token)


@dataclass
class PaperSource:
    checkout: str | None = setting(None, "a clone of the paper's repository, to read instead of GitHub", path=Use.INPUT)
    github: str = setting("https://raw.githubusercontent.com", "the host that serves OWNER/NAME/COMMIT/PATH")
    hub: str | None = setting(None, "the host of the released adapters; by default HF_ENDPOINT, or Hugging Face")
    cache: str | None = setting(None, "where downloads are kept; by default in ~/.cache/pain-cluster", path=Use.LOCAL)
    hashes: str | None = setting(None, "a JSON file of {path: SHA-256} that replaces those pins", path=Use.INPUT)
    retries: int = setting(2, "further tries of a download", ge=0, le=10)

    def __post_init__(self) -> None:
        for key, url in (("github", self.github), ("hub", self.hub)):
            require(url is None or url.startswith(("https://", "http://")), f"materials.source.{key} must be a URL.")

    def sha256(self, path: str) -> str | None:
        """What one of the paper's files must hash to, if that is known."""
        with refusing(f"materials.source.hashes: can't read {self.hashes}", OSError, ValueError, TypeError):
            replaced = json.loads(Path(self.hashes).expanduser().read_bytes()) if self.hashes else {}
            return (pins.SHA256 | replaced).get(path)

    def folder(self) -> Path:
        import pooch

        return Path(self.cache).expanduser().absolute() if self.cache else pooch.os_cache("pain-cluster") / "downloads"

    def place(self, repository: str, commit: str, path: str) -> Path:
        """Where a download is kept."""
        return self.folder() / repository / commit / path


def fetch_pinned(repository: str, commit: str, path: str, sha256: str | None, source: PaperSource) -> Path:
    """A file of a GitHub repository."""
    url = f"{source.github.rstrip('/')}/{repository}/{commit}/{quote(path)}"
    return _download(url, source.place(repository, commit, path), sha256, source)


def fetch_from_paper(path_in_repository: str, source: PaperSource) -> Path:
    sha256 = source.sha256(path_in_repository)
    if not source.checkout:
        return fetch_pinned(pins.REPOSITORY, pins.COMMIT, path_in_repository, sha256, source)
    file = Path(source.checkout).expanduser() / path_in_repository
    wanted = f"Check out {pins.REPOSITORY} at {pins.COMMIT}, with core.autocrlf off."
    require(file.is_file(), f"materials.source.checkout: {file} does not exist. {wanted}")
    require(sha256 in (None, file_hash(file)), f"materials.source.checkout: {file} has the wrong hash. {wanted}")
    return file


def fetch_adapter(paper_name: str, source: PaperSource) -> Path:
    """The PEFT folder of an adapter that the paper released."""
    path = pins.adapter_path(paper_name)
    sha256 = source.sha256(path)
    require(sha256, f"The paper released no adapter for {paper_name}. Use model.adapter=train.")
    hub = source.hub or os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    url = f"{hub.rstrip('/')}/{pins.ADAPTERS}/resolve/{pins.ADAPTERS_COMMIT}/{quote(path)}"
    archive = source.place(pins.ADAPTERS, pins.ADAPTERS_COMMIT, path)
    folder = archive.with_name(str(sha256))
    if is_checking() and not (archive.exists() and folder.exists()):  # it is large, so other checks come first
        _require_room(archive)
        raise Postponed(DOWNLOAD)
    transfer = None if archive.exists() else _TRANSFER.get()
    with transfer("Downloading the paper's adapter") if transfer else nullcontext() as update:
        unpacked(_download(url, archive, sha256, source, _ByteCount(update) if update else None), folder)
    # Not deeper, where a trainer leaves its checkpoints.
    found = [*folder.glob("adapter_config.json"), *folder.glob("*/adapter_config.json")]
    require(len(found) == 1, f"{archive} holds {len(found)} adapters at its top, not one.")
    return found[0].parent


def _require_room(file: Path) -> None:
    require_writable("materials.source.cache", file.parent, file.name)


class _ByteCount:
    """What pooch asks of a progress bar. It sets `total` at each try, and resets the bar to fill it at the end."""

    def __init__(self, tell: Callable[[int, int], None]) -> None:
        self._tell, self._held, self._total = tell, 0, 0

    @property
    def total(self) -> int:
        return self._total

    @total.setter
    def total(self, total: int) -> None:
        self._held, self._total = 0, total

    def update(self, count: int) -> None:
        self._held += count
        self._tell(min(self._held, self._total or self._held), self._total)

    def reset(self) -> None:
        self._held = 0 if self._total else self._held

    def close(self) -> None:
        """There is nothing to release."""


def _download(url: str, file: Path, sha256: str | None, source: PaperSource, count: _ByteCount | None = None) -> Path:
    import pooch

    if not (held := os.access(file, os.R_OK)):
        _require_room(file)
    if is_dry_run():
        if held and file.is_file() and sha256 in (None, file_hash(file)):
            return file
        raise Postponed(DOWNLOAD)
    pooch.get_logger().setLevel(logging.WARNING)
    registry, urls, get = {file.name: sha256}, {file.name: url}, partial(_get, count)
    with refusing(f"{url} is not the pinned file", ValueError), refusing(f"Can't fetch {url}", advice=_OFFLINE):
        file.parent.mkdir(parents=True, exist_ok=True)
        pooch.Pooch(file.parent, "", registry, urls, retry_if_failed=source.retries).fetch(file.name, downloader=get)
    return file


def _get(count: _ByteCount | None, url: str, scratch: str, fetcher: Any) -> None:
    import pooch

    Path(scratch).unlink()  # pooch made it private; made again, it follows the umask
    pooch.HTTPDownloader(progressbar=count or False)(url, scratch, fetcher)


def unpacked(archive: Path, folder: Path) -> Path:
    """Only plain files and folders come out, all inside `folder`, which appears whole or not at all."""
    with refusing(f"Can't unpack {archive}", tarfile.TarError, zlib.error, OSError, EOFError):
        return make_once(folder, partial(_extract, archive))


def _extract(archive: Path, folder: Path) -> None:
    """Not by `extractall`, which keeps the archive's modes and has no safe filter before Python 3.11.4."""
    with tarfile.open(archive) as tar:
        for member in tar:
            require(member.isfile() or member.isdir(), f"{archive}: {member.name} is not a plain file.")
            require(".." not in Path(member.name).parts, f"{archive}: {member.name} leads out of its folder.")
        require(sum(member.size for member in tar) <= _LARGEST_ARCHIVE, f"{archive} is too large.")
        for member in tar:
            if content := tar.extractfile(member):
                path = folder / member.name.lstrip("/")
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
