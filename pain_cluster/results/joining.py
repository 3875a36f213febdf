"""Brings one copy of a run up to date with another, as when a submitted job's results come back."""

import shutil
from pathlib import Path

from pain_cluster.errors import Refusal, require
from pain_cluster.files import atomic, write_bytes
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.identity import Identity


def join(theirs: RunFolder, ours: RunFolder) -> None:
    """Adds the shards that `ours` lacks, and takes the description of the copy that has gone further.

    `theirs` is a scratch copy. Of its other files, only those that a run makes replace ours.
    """
    with ours.locked():
        theirs.upgrade()
        if not ours.description_file.exists():
            ours.require_identity(theirs.description()["identity"])
            ours.require_free(theirs.description()["files"])
            copy_file(theirs.description_file, ours.description_file)
        ours.upgrade()
        further = _is_further(theirs, ours)
        _add_shards(theirs, ours, further)
        made = {ours.results_file.name, *theirs.description()["files"]}
        for file in filter(Path.is_file, theirs.path.rglob("*")):
            name = file.relative_to(theirs.path)
            if file == theirs.log_file:
                _add_to_log(file, ours.log_file)
            elif further if str(name) in made else not (ours.path / name).exists():
                copy_file(file, ours.path / name)


def _is_further(theirs: RunFolder, ours: RunFolder) -> bool:
    if theirs.history()[-1] == ours.history()[-1]:
        has_all = {shard.name for shard in theirs.shards()} >= {shard.name for shard in ours.shards()}
        return theirs.results_file.exists() or (has_all and not ours.results_file.exists())
    if theirs.history()[-1] in ours.history() or ours.history()[-1] in theirs.history():
        offered, known = theirs.saved().ids, ours.saved().ids
        return _progress(theirs, offered >= known) > _progress(ours, known >= offered)
    identity = Identity(theirs.description()["identity"])
    differences = identity.explained(identity.conflicts(ours.description()["identity"]))
    raise Refusal(f"{ours.path} was made with other settings: {differences} Choose another out=.")


def _progress(folder: RunFolder, has_all_tests: bool) -> tuple[bool, bool, int]:
    """Where neither copy has all of the other's tests, the larger grid is the one that can hold both."""
    return has_all_tests, has_all_tests and folder.results_file.exists(), folder.description()["planned"]


def _add_shards(theirs: RunFolder, ours: RunFolder, further: bool) -> None:
    """In an order that leaves a readable folder after each step."""
    held, known = ours.saved(), {shard.name for shard in ours.shards()}
    offered = [shard for shard in theirs.saved().shards if shard.path.name not in known]
    # Where we have results.parquet without its shards, theirs may be those very shards.
    restored = [shard for shard in offered if held.ids.issuperset(shard.tests)]
    new = [shard for shard in offered if shard not in restored]
    require(
        all(held.in_shards.isdisjoint(shard.tests) for shard in restored)
        and all(held.ids.isdisjoint(shard.tests) for shard in new),
        f"{ours.path} and its copy on the other machine each ran some of the same tests. "
        "Move one of the two aside, or choose another out=.",
    )
    files = sorted({*ours.description()["version_1_files"], *theirs.description()["version_1_files"]})
    history = list(dict.fromkeys([*ours.history(), *theirs.history()]))
    ours.describe(version_1_files=files, earlier_identities=[known for known in history if known != ours.history()[-1]])
    for shard in restored:
        copy_file(shard.path, ours.path / "shards" / shard.path.name)
    if further and theirs.description()["planned"] != held.tests:
        ours.withdraw_results()
    winner = theirs if further else ours
    earlier = [known for known in history if known != winner.history()[-1]]
    ours.describe(**winner.description() | {"version_1_files": files, "earlier_identities": earlier})
    for shard in new:
        copy_file(shard.path, ours.path / "shards" / shard.path.name)


def _add_to_log(theirs: Path, ours: Path) -> None:
    """Theirs usually starts with all of ours."""
    old, new = ours.read_bytes() if ours.exists() else b"", theirs.read_bytes()
    if new not in old:
        write_bytes(ours, old + new.removeprefix(old))


def copy_file(file: Path, target: Path) -> None:
    with atomic(target) as scratch:
        shutil.copyfile(file, scratch)
