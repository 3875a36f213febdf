"""Finding one vector among those that a file holds, by name or by layer."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from pain_cluster.errors import Refusal, require
from pain_cluster.models.vector_formats import LAYER_KEYS

Entry = int | str
USUAL_NAMES = ("s2_pain_vector", "pain_v", "vector")  # Published vector files use the first two.
_MOST_PARTS, _MOST_LISTED = 100_000, 40
_NUMBER = re.compile(r"-?[0-9]{1,9}")


class StoredVector(NamedTuple):
    values: Any
    number: int | None = None  # It is set if the file has its vectors by number.
    numbers: tuple[int, ...] = ()  # These are the numbers of it and of those beside it.
    is_row: bool = False

    def layer(self, depth: int) -> int | None:
        """None unless the numbers can be the model's layers. A stack with a row for the embeddings is off by one."""
        if self.number is None or (self.is_row and len(self.numbers) != depth):
            return None
        return self.number % depth if -depth <= min(self.numbers) and max(self.numbers) < depth else None


def chosen_entry(content: Any, entry: Entry | None, path: Path, key: str) -> StoredVector:
    """`key` is what the user calls `entry`."""
    main = _main_part(content)
    usual = _entries(main, path)
    if entry is None and len(usual) == 1:
        return StoredVector(next(iter(usual.values())).values)
    every = usual if main is content else _entries(content, path)
    require(every if entry is not None else usual, f"{path} holds no list of numbers where the vector should be.")
    if entry is None:
        array = f"an array of shape {list(_shape(main))}, with " if _shape(main) else ""
        raise Refusal(f"{path} holds {array}the entries {_listed(usual)}. Choose one with {key}=.")
    require(list(every) != [""], f"{path} holds one vector, with no name or number. Leave out {key}={entry}.")
    name = "/".join(map(_name, str(entry).split("/")))
    if name and (found := every.get(name) or usual.get(name)):
        return found
    listed = _listed(usual if len(usual) == len(every) > 1 else every)
    raise Refusal(f"{path} has no entry {entry!r} ({key}). It holds: {listed}.")


def _main_part(content: Any) -> Any:
    """The part under a usual name, or the only one with vectors in it, or else the whole."""
    if not isinstance(content, dict):
        return content
    filled = [name for name, part in content.items() if isinstance(part, dict) or _shape(part)]
    names = [name for name in USUAL_NAMES if name in content]
    names = names or [name for name in filled if not str(name).endswith("layer")]
    return content[names[0]] if len(names) == 1 else content


def _entries(content: Any, path: Path) -> dict[str, StoredVector]:
    """By name, with / between the names of nested parts. A file of one bare vector gives it the empty name."""
    parts = list(islice(_parts("", StoredVector(content), path), _MOST_PARTS + 1))
    require(len(parts) <= _MOST_PARTS, f"{path} has over {_MOST_PARTS:,} parts, too many for a vector file.")
    entries: dict[str, StoredVector] = {}
    for name, part in parts:
        if 0 < len(shape := _shape(part.values)) <= shape.count(1) + 1:
            require(name not in entries, f"{path} holds the entry {name} twice.")
            entries[name] = part
    return entries


def _parts(name: str, part: StoredVector, path: Path) -> Iterator[tuple[str, StoredVector]]:
    yield name, part
    shape = _shape(part.values)
    if isinstance(part.values, dict):
        inner = [(_name(key), value) for key, value in part.values.items() if key not in LAYER_KEYS]
    elif len(shape) <= shape.count(1) + 1:
        return
    elif shape[0] == 1:
        yield from _parts(name, part._replace(values=part.values[0]), path)
        return
    else:
        require(shape[0] <= _MOST_PARTS, f"{path} has over {_MOST_PARTS:,} rows, too many for a vector file.")
        inner = [(str(row), value) for row, value in enumerate(part.values)]
    numbers = tuple(int(key) for key, _ in inner if _NUMBER.fullmatch(key))
    for key, value in inner:
        if _NUMBER.fullmatch(key):
            child = StoredVector(value, int(key), numbers, is_row=bool(shape))
        else:
            child = part._replace(values=value)
        yield from _parts(f"{name}/{key}" if name else key, child, path)


def _shape(stored: Any) -> tuple[int, ...]:
    """Of an array, or of nested lists as their last items have it: some tools put None in place of layer 0."""
    if isinstance(stored, list | tuple):
        return (len(stored), *_shape(stored[-1])) if stored else ()
    return tuple(getattr(stored, "shape", ()))


def _name(key: Any) -> str:
    """14 and "14" are one entry."""
    return str(int(text)) if _NUMBER.fullmatch(text := str(key)) else text


def _listed(names: Iterable[str]) -> str:
    """Such as "calm, fear/0 to fear/31". A long run of numbers is given by its ends."""
    split = [name.rpartition("/") for name in names]
    items = ["".join(parts) for parts in split if not _NUMBER.fullmatch(parts[2])]
    numbered = sorted((group + slash, int(last)) for group, slash, last in split if _NUMBER.fullmatch(last))
    for _, places in groupby(enumerate(numbered), lambda place: (place[1][0], place[1][1] - place[0])):
        run = [f"{group}{number}" for _, (group, number) in places]
        items += run if len(run) <= 8 else [f"{run[0]} to {run[-1]}"]
    shown = [item if item.isprintable() and len(item) <= 80 else ascii(item[:80]) for item in items[:_MOST_LISTED]]
    return ", ".join(shown) + (f" and {len(items) - len(shown):,} more" if len(items) > len(shown) else "")
