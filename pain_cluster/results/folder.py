"""A run folder: `run.json`, shards that are never rewritten, and `results.parquet` once the run is whole."""

import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pain_cluster.errors import Refusal, require
from pain_cluster.files import write_bytes
from pain_cluster.locks import file_lock
from pain_cluster.results import version_1
from pain_cluster.results.description import FORMAT_VERSION, blank, for_others, read_description, write_description
from pain_cluster.results.identity import Identity
from pain_cluster.results.result_file import ResultFile, Work, sealed, write_shard
from pain_cluster.results.saved import Saved, checked

if TYPE_CHECKING:
    import polars as pl

_ENDING_SECONDS = 3  # for a writer that was killed to end


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.description_file = self.path / "run.json"
        self.results_file = self.path / "results.parquet"
        self.log_file = self.path / "launch.log"
        self._shards_lock = self.path / ".shards.lock"

    def shards(self) -> list[Path]:
        """Hidden files are left out: macOS adds one beside each file that it copies."""
        return sorted((self.path / "shards").glob("[!.]*.parquet"))

    def description(self) -> dict[str, Any]:
        """The contents of `run.json`."""
        require(self.description_file.is_file(), f"{self.path} is not a run folder: it has no run.json.")
        return read_description(self.description_file)

    def description_of(self, experiment: str) -> dict[str, Any]:
        """The same as tables and pages may show it, with no absolute path. It refuses another experiment's run."""
        description = self.description()
        found = description["experiment"]
        require(found == experiment, f"{self.path} is a run of the experiment {found!r}, not of {experiment!r}.")
        return for_others(description)

    def describe(self, **fields: Any) -> None:
        """Sets fields of `run.json` and keeps the others."""
        write_description(self.description_file, self._description_if_any() or blank(), fields)

    def _description_if_any(self) -> dict[str, Any] | None:
        return self.description() if os.path.lexists(self.description_file) else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other launches out. With flock, the system frees the lock when its holder dies, however it dies."""
        busy = (
            f"Another launch is writing to {self.path}. Wait for it, or choose another out=. "
            f"One that was killed can leave both .lock and {self._shards_lock.name} there."
        )
        with file_lock(self.path / ".lock", 0, busy):
            with self.lock_for_shards():  # the writer of a launch that was killed outlives it by moments
                for name in (self.description_file.name, self.results_file.name, "shards/*.parquet"):
                    for scrap in self.path.glob(_scraps_of(name)):
                        scrap.unlink()
            try:
                yield
            finally:
                self._clear_writers_lock()

    def lock_for_shards(self, seconds: float = 120) -> AbstractContextManager[None]:
        """Held by the process that adds shards, for as long as it could add one."""
        busy = f"The writer of an earlier launch still has {self.path} open."
        return file_lock(self._shards_lock, seconds, busy)

    def _clear_writers_lock(self) -> None:
        """Without flock, a writer that died has left its lock behind, and only its own launch knows that it is dead."""
        try:
            with self.lock_for_shards(_ENDING_SECONDS):
                pass
        except Refusal:
            with suppress(OSError):  # the next launch names the file
                self._shards_lock.unlink()

    def saved(self) -> Saved:
        """Checks every file. They are listed first, since a running launch describes a shard before it writes it."""
        shards = [ResultFile(shard) for shard in self.shards()]
        results = ResultFile(self.results_file) if os.path.lexists(self.results_file) else None
        return checked(shards, results, self._description_if_any())

    def read(self, columns: list[str] | None = None) -> "pl.DataFrame":
        """Every test saved so far, whether or not the run is whole."""
        import polars as pl

        self.description()
        saved = self.saved()
        require(saved.files, f"{self.path} has no finished tests yet.")
        widest, *others = [saved.results] if saved.results else _widest_first(saved.shards)
        wanted = list(dict.fromkeys(["test", *columns])) if columns else widest.names
        tables = [widest.table(wanted), *(file.table([c for c in wanted if c in file.names]) for file in others)]
        return pl.concat(map(pl.DataFrame, tables), how="diagonal").sort("test").select(columns or pl.all())

    def require_identity(self, identity: Mapping[str, Any], whole: bool = False) -> None:
        """Refuses a place that a run with `identity` can't add to, and writes nothing.

        Unless the identity is `whole`, the keys that it lacks are taken as not yet known.
        """
        for place in (self.path / "shards", self.path, *self.path.parents):
            usable = os.path.isdir(place) or not os.path.lexists(place)  # noqa: PTH112 (it never raises)
            require(usable, f"out: {place} is not a folder, so a run can't go in {self.path}. Choose another out=.")
        ours, description = Identity.of(identity), self._description_if_any()
        # Without run.json, the files say for themselves what made them.
        for theirs in [description["identity"]] if description else self._identities_in_files():
            if conflicts := ours.conflicts(theirs, whole):
                explained = ours.explained(conflicts)
                raise Refusal(f"{self.path} was made with other settings: {explained} Choose another out=.")
        if description:
            self.saved()

    def require_free(self, names: Iterable[str]) -> None:
        """For a run that hasn't begun, and will write files with these names."""
        for name in names:
            file = self.path / name
            require(
                not os.path.lexists(file), f"{file} is in the way of the run's own. Move it, or choose another out=."
            )

    def _identities_in_files(self) -> list[Identity]:
        found = [file.identity for file in self.saved().files if file.identity is not None]
        return list({identity.hash: identity for identity in found}.values())

    def begin(self, identity: Identity, planned: int, schema: pa.Schema | None = None, **fields: Any) -> None:
        """Makes this the folder of a run that is new, resumed or grown. The caller holds the lock."""
        self.require_identity(identity, whole=True)
        if not self.description_file.exists():
            *earlier, latest = self._identities_in_files() or [identity]
            self.describe(identity=latest, earlier_identities=[found.hash for found in earlier], **fields)
        self.upgrade()
        if self.saved().tests != planned:
            self.withdraw_results(schema)
        earlier_identities = [known for known in self.history() if known != identity.hash]
        self.describe(identity=identity, planned=planned, earlier_identities=earlier_identities, **fields)

    def history(self) -> list[str]:
        """The hashes of the identities that the run has had, ending with today's."""
        description = self.description()
        return [*description.get("earlier_identities", ()), Identity(description["identity"]).hash]

    def upgrade(self) -> None:
        """From format version 1. Its files stay as they are, and `run.json` takes their checksums."""
        description = self._description_if_any()
        if description and description["format_version"] == 1:
            self.describe(
                format_version=FORMAT_VERSION,
                earlier_identities=[],
                version_1_files=[file.hash for file in self.saved().files if file.identity is None],
                files=version_1.files_made_by(description["experiment"]),
            )

    def withdraw_results(self, schema: pa.Schema | None = None) -> None:
        """Removes `results.parquet`, as the run is no longer whole. Tests that no shard holds get one first."""
        saved = self.saved()
        if not saved.results:
            return
        if saved.ids != saved.in_shards:
            table = saved.results.table()
            table = table.cast(pa.schema(map(schema.field, table.column_names))) if schema else table
            table = table.filter([test not in saved.in_shards for test in saved.results.tests])
            work = saved.outside_shards
            self.add_shard(table, work.positions, time.strftime("%Y%m%d-%H%M%S-kept"), work.seconds)
        self._remove_results()

    def _remove_results(self) -> None:
        self.results_file.unlink()

    def add_shard(self, table: pa.Table, positions: int, launch: str, seconds: float) -> Path:
        """`seconds` is the time since the first lease of `launch`."""
        shard = self.path / "shards" / f"{launch}-{uuid.uuid4().hex[:12]}.parquet"
        write_shard(shard, table, self._identity(), Work(positions, launch, seconds))
        return shard

    def _identity(self) -> dict[str, Any]:
        return (self._description_if_any() or blank())["identity"]

    def add_file(self, name: str, content: bytes) -> None:
        """For what is made from the results, such as a table or a chart."""
        write_bytes(self.path / name, content)

    def merge(self) -> None:
        """Writes `results.parquet`, in an order that doesn't depend on how the run went."""
        import polars as pl  # here, to keep it out of the writer

        saved = self.saved()
        with sealed(self.results_file, self._identity(), Work(saved.positions, "", saved.seconds)) as (scratch, footer):
            try:
                paths = [shard.path for shard in _widest_first(saved.shards)]
                tests = pl.scan_parquet(paths, glob=False, missing_columns="insert").sort("test")
                tests.sink_parquet(scratch, row_group_size=2048, metadata=footer)
            except pl.exceptions.PolarsError as error:
                raise OSError(str(error)) from error


def _widest_first(shards: Iterable[ResultFile]) -> list[ResultFile]:
    """Those from before a run grew may lack its last columns, which are then null in their tests."""
    return sorted(shards, key=lambda shard: -len(shard.names))


def _scraps_of(name: str) -> str:
    """The pattern of the scratch files that `atomic` leaves when it is killed."""
    return str(Path(name).with_name(f".{Path(name).name}.{'[0-9a-f]' * 8}.tmp"))
