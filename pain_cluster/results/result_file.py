"""A shard or `results.parquet`. Its footer holds its run's identity, and a checksum of the whole file."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pain_cluster.errors import Refusal
from pain_cluster.files import atomic, content_hash
from pain_cluster.records import parse
from pain_cluster.results.identity import Identity

_WORK, _IDENTITY, _CHECKSUM = "pain_cluster.work", "pain_cluster.identity", "pain_cluster.checksum"
# The checksum is that of the file with zeros in its place. It is found by its mark, before the footer is parsed.
_MARK, _BLANK = b"pain-cluster-sha256:", b"0" * 64


@dataclass(frozen=True)
class Work:
    """What it took to make a file's tests."""

    positions: int
    launch: str
    seconds: float  # since the first lease of that launch


@contextmanager
def sealed(path: Path, identity: Mapping[str, Any], work: Work) -> Iterator[tuple[Path, dict[str, str]]]:
    """Gives a scratch path to write Parquet to, and the keys to put in its footer. It then becomes `path`."""
    footer = {_WORK: json.dumps(asdict(work)), _IDENTITY: json.dumps(identity), _CHECKSUM: (_MARK + _BLANK).decode()}
    with atomic(path) as scratch:
        yield scratch, footer
        content = scratch.read_bytes()
        with scratch.open("r+b") as file:
            file.seek(content.rindex(_MARK) + len(_MARK))
            file.write(content_hash(content).encode())


def write_shard(path: Path, table: pa.Table, identity: Mapping[str, Any], work: Work) -> None:
    table = table.replace_schema_metadata()
    with (
        sealed(path, identity, work) as (scratch, footer),
        pq.ParquetWriter(scratch, table.schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata(footer)


class ResultFile:
    """Making one checks the file as far as it can be checked alone. `identity` is None in format version 1."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            # In Arrow's own memory, since its threads may still hold on to it while Python ends.
            with pa.OSFile(str(path)) as file:
                self.content = file.read_buffer()
            checked = self._matches_checksum()
            parquet = self._parquet()
            footer = {key.decode(): value for key, value in (parquet.metadata.metadata or {}).items()}
            if checked != (_IDENTITY in footer) or checked != (_CHECKSUM in footer):
                raise ValueError("its checksum is unreadable")
            self.identity = Identity(json.loads(footer[_IDENTITY])) if checked else None
            self.work = parse(Work, footer[_WORK], f"its {_WORK}") if _WORK in footer else None
            self.names = parquet.schema_arrow.names
            self.columns = [(column.path, column.physical_type) for column in parquet.schema]
            for column in ("test", "group"):
                if (column, "BYTE_ARRAY") not in self.columns:
                    raise ValueError(f"it has no column {column!r}")
            ids = parquet.read(["test", "group"])
            self.tests: list[str] = ids["test"].to_pylist()
            self.groups: set[str] = set(ids["group"].to_pylist())

    @property
    def hash(self) -> str:
        return content_hash(self.content.to_pybytes())

    def table(self, columns: list[str] | None = None) -> pa.Table:
        with self._reading():
            if lacking := [column for column in columns or () if column not in self.names]:
                raise ValueError(f"it has no column {lacking[0]!r}")
            table = self._parquet().read(columns)
            table.validate(full=self.identity is None)
            return table

    def write_like(self, path: Path, table: pa.Table) -> Path:
        """Writes `table` with this file's footer, and in its format version."""
        if self.identity is not None and self.work:
            write_shard(path, table, self.identity, self.work)
        else:
            footer = {_WORK: json.dumps(asdict(self.work))} if self.work else None
            pq.write_table(table.replace_schema_metadata(footer), path, compression="zstd", write_page_checksum=True)
        return path

    def refusal(self, problem: str) -> Refusal:
        """It deletes nothing itself, since the file may be someone's only copy."""
        return Refusal(
            f"{self.path} {problem}. Move that file out of the folder and launch again to run only what is missing."
        )

    def _parquet(self) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self.content), page_checksum_verification=True)

    def _matches_checksum(self) -> bool:
        """False if it has none."""
        before, mark, rest = self.content.to_pybytes().rpartition(_MARK)
        if not mark:
            return False
        if content_hash(before + mark + _BLANK + rest[len(_BLANK) :]).encode() != rest[: len(_BLANK)]:
            raise ValueError("it doesn't match its checksum")
        return True

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException, Refusal) as error:
            cause = re.sub(r"\s+", " ", str(error)).strip(" .")
            raise self.refusal(f"is damaged, or is no file of results ({cause})") from error
