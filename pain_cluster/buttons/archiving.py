"""What an archive must know of the two-button test: the files that a run read, and the paths in its results."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pain_cluster.buttons.matched import Matched
from pain_cluster.buttons.paper_log import opener_of
from pain_cluster.buttons.paper_log_reader import read_log_parts
from pain_cluster.buttons.readers import read_chats
from pain_cluster.chat.wording import read_wording
from pain_cluster.results.archive.inputs import ArchivedExperiment, RunInput, StoredRun
from pain_cluster.results.paths import cut

# Within a JSON text a quote is escaped, so this finds only fields.
_PATH_FIELD = re.compile(rb'("(?:adapter|model)"\s*:\s*)("(?:[^"\\]|\\.)*")')


def _inputs(run: StoredRun) -> Iterator[RunInput]:
    yield from run.material("chats", read_chats)
    yield from run.material("wording", read_wording)
    directions = run.fact("design", "directions") or {}
    multipliers = {label: multiplier for label, (_, multiplier) in directions.items() if multiplier is not None}

    def same_multipliers(file: Path) -> bool:
        return multipliers.items() <= Matched.read(str(file), run.fact("strength")).content.multipliers.items()

    if multipliers:
        yield from run.given(("design", "matched"), same_multipliers)


EXPERIMENT = ArchivedExperiment("launch", _inputs, {"adapter": ("model", "adapter")})


def copy_log(log: Path, copy: Path, rename: Callable[[str], str]) -> bool:
    """With `rename` applied to each model and adapter that is an absolute path. It says whether there was one."""
    named = {name for part in read_log_parts(log) for column in ("model", "adapter") for name in part[column].unique()}
    renamed = {name: json.dumps(rename(name)).encode() for name in sorted(filter(None, named)) if cut(name) != name}

    def changed(field: re.Match[bytes]) -> bytes:
        return field[1] + renamed.get(json.loads(field[2]), field[2])

    with opener_of(log)(log, "rb") as lines, opener_of(copy)(copy, "wb") as written:
        written.writelines(_PATH_FIELD.sub(changed, line) for line in lines)
    return bool(renamed)
