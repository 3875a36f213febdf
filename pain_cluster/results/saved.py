"""The tests that a run folder holds, checked against each other and against its description."""

from collections.abc import KeysView, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pain_cluster.errors import Refusal
from pain_cluster.results import version_1
from pain_cluster.results.identity import Identity, brief
from pain_cluster.results.result_file import ResultFile, Work


@dataclass
class Saved:
    shards: Sequence[ResultFile] = ()
    results: ResultFile | None = None
    in_shards: set[str] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)  # also of the tests that only `results` has
    file_of: dict[str, Path] = field(default_factory=dict)  # by group
    positions: int = 0
    seconds: float = 0.0
    outside_shards: Work = field(default_factory=lambda: Work(0, "", 0.0))

    @property
    def files(self) -> list[ResultFile]:
        return [*self.shards, *filter(None, [self.results])]

    @property
    def tests(self) -> int:
        return len(self.ids)

    @property
    def groups(self) -> KeysView[str]:
        return self.file_of.keys()


def checked(shards: Sequence[ResultFile], results: ResultFile | None, description: dict[str, Any] | None) -> Saved:
    """`description` is None where there is no `run.json`."""
    saved = Saved(shards, results)
    for file in saved.files:
        _require_own(file, description)
    if description and description["format_version"] == 1:
        version_1.check_files(saved.files, description)
    launches: dict[str, float] = {}
    for shard in shards:
        before = len(saved.in_shards)
        saved.in_shards.update(shard.tests)
        if len(saved.in_shards) < before + len(shard.tests):
            raise Refusal(f"{shard.path} repeats tests of another shard. Remove the copy.")
        if shard.work is None:
            raise shard.refusal("is damaged, or is no shard (it has no record of its work)")
        saved.positions += shard.work.positions
        launches[shard.work.launch] = max(launches.get(shard.work.launch, 0.0), shard.work.seconds)
    saved.ids, saved.seconds = saved.in_shards, sum(launches.values())
    for file in reversed(saved.files):
        saved.file_of.update(dict.fromkeys(file.groups, file.path))
    _require_same_columns(saved)
    if results:
        _add_results(saved, results, description or {})
    if description and 0 < description["planned"] < saved.tests:
        folder = saved.files[0].path.parent
        raise Refusal(f"{folder} holds {saved.tests:,} tests, but run.json plans {description['planned']:,}.")
    return saved


def _require_own(file: ResultFile, description: dict[str, Any] | None) -> None:
    if description is None:
        if file.identity is None:
            raise Refusal(
                f"{file.path} is in the way: there is no run.json to say what made it. Move it, or choose another out=."
            )
    elif file.identity is None:
        if description["format_version"] > 1 and file.hash not in description["version_1_files"]:
            raise file.refusal("is damaged, or is not of this run (it has no checksum that run.json knows)")
    else:
        own = Identity(description["identity"])
        if file.identity.hash not in (own.hash, *description.get("earlier_identities", ())):
            differences = own.conflicts(file.identity)[:3]
            why = "; ".join(
                f"its {key} is {brief(was)}, and this run's is {brief(now)}" for key, was, now in differences
            )
            raise file.refusal(f"is from another run ({why or 'it has another identity'})")


def _require_same_columns(saved: Saved) -> None:
    """A run that grows may gain columns after its others, so only the files of one identity must have as many."""
    firsts: dict[str | None, ResultFile] = {}
    for file in saved.files:
        twin = firsts.setdefault(None if file.identity is None else file.identity.hash, file)
        for first in firsts.values():
            # Polars, which merges the shards, stores some types in its own way.
            columns = () if file is saved.results else zip(file.columns, first.columns, strict=False)
            same = all(a == b for a, b in (*zip(file.names, first.names, strict=False), *columns))
            if not same or len(file.names) != len(twin.names):
                raise file.refusal(f"has other columns than {(twin if same else first).path}")


def _add_results(saved: Saved, results: ResultFile, description: dict[str, Any]) -> None:
    """It holds the whole run, whichever shards are still there."""
    saved.ids = set(results.tests)
    planned = description.get("planned") or len(results.tests)
    if not len(saved.ids) == len(results.tests) == planned:
        raise results.refusal(f"holds {len(saved.ids):,} different tests, but run.json plans {planned:,}")
    for shard in saved.shards:
        if not saved.ids.issuperset(shard.tests):
            raise shard.refusal(f"holds tests that {results.path.name} lacks, so it is not of this run")
    if saved.ids != saved.in_shards:
        whole = results.work or Work(description.get("tokens_computed", 0), "", description.get("run_seconds", 0.0))
        rest = Work(max(whole.positions - saved.positions, 0), "", max(whole.seconds - saved.seconds, 0.0))
        saved.outside_shards = rest
        saved.positions += rest.positions
        saved.seconds += rest.seconds
