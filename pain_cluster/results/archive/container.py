"""The zip file: one folder, with a manifest that gives the format's version, and a checksum of every file."""

import hashlib
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pain_cluster import records
from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.files import atomic

MANIFEST, CHECKSUMS, FORMAT_VERSION = "archive.json", "SHA256SUMS", 1
FORMAT: Literal["pain-cluster archive"] = "pain-cluster archive"
_PACKED_ALREADY = (".parquet", ".gz", ".safetensors", ".png")
_LARGEST_MANIFEST = 1 << 24


@dataclass
class PackedRun:
    folder: str
    experiment: str
    tests: int
    planned: int


@dataclass
class ArchiveManifest:
    format: Literal["pain-cluster archive"]
    format_version: int
    runs: list[PackedRun]
    logs: list[str]
    report_command: str | None
    run_commands: list[str]
    to_supply: dict[str, str]  # what to put at each path before those commands are run
    notes: list[str]


def read_manifest(file: Path) -> ArchiveManifest:
    with (
        refusing(f"{file} is not an archive", OSError, zipfile.BadZipFile, RuntimeError),
        zipfile.ZipFile(file) as zipped,
    ):
        found = [each for each in zipped.infolist() if each.filename.partition("/")[2] == MANIFEST]
        require(len(found) == 1 and found[0].file_size < _LARGEST_MANIFEST, f"{file} has no {MANIFEST}.")
        content = zipped.read(found[0])
    version = records.parse(records.layout({"format_version": int}), content, file)["format_version"]
    require(version == FORMAT_VERSION, f"{file} has format version {version}. Upgrade pain-cluster.")
    return records.parse(ArchiveManifest, content, file)


def is_archive(file: Path) -> bool:
    try:
        return bool(read_manifest(file))
    except Refusal:
        return False


def plain_name(name: str) -> str:
    """One that a shell, Hydra and `sha256sum` all take as it is."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", name).lstrip(".-")[-100:] or "_"


class ZipWriter:
    def __init__(self, zipped: zipfile.ZipFile, top: str) -> None:
        self._zipped, self._top = zipped, top
        self.checksums: dict[str, str] = {}

    def add(self, name: str, content: Path | bytes | str) -> None:
        """A name that it has already is skipped. Entries have no date, so the same runs give the same bytes."""
        if name in self.checksums:
            return
        entry, digest = zipfile.ZipInfo(f"{self._top}/{name}"), hashlib.sha256()
        entry.external_attr = 0o100644 << 16
        entry.compress_type = zipfile.ZIP_STORED if name.endswith(_PACKED_ALREADY) else zipfile.ZIP_DEFLATED
        content = content.encode() if isinstance(content, str) else content
        entry.file_size = content.stat().st_size if isinstance(content, Path) else len(content)
        source = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
        with source, self._zipped.open(entry, "w") as packed:
            while block := source.read(1 << 20):
                digest.update(block)
                packed.write(block)
        self.checksums[name] = digest.hexdigest()


@contextmanager
def writing(file: Path) -> Iterator[ZipWriter]:
    """The file appears whole, or not at all."""
    with atomic(file) as scratch, zipfile.ZipFile(scratch, "w") as zipped:
        yield (writer := ZipWriter(zipped, plain_name(file.stem)))
        writer.add(CHECKSUMS, "".join(f"{digest}  {name}\n" for name, digest in sorted(writer.checksums.items())))
