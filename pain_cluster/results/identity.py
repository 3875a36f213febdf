"""What a run is: what each test's result depends on, apart from which tests were chosen."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

from pain_cluster.files import content_hash


class Difference(NamedTuple):
    key: str
    was: Any
    now: Any

    def __str__(self) -> str:
        return f"{self.key} was {brief(self.was)} and is now {brief(self.now)}"


class Identity(dict[str, Any]):
    """The `identity` of `run.json`. An experiment's subclass sorts its dotted keys into three parts.

    Runs with equal `settings`, whose `definitions` agree wherever both have a name, give the same result for the same
    test. So one may grow into the other, and they may be pooled. In this base class every key is a setting.
    """

    SELECTION: ClassVar[tuple[str, ...]] = ()  # keys that only choose tests
    DEFINITIONS: ClassVar[tuple[str, ...]] = ()  # tables by name, whose entries matter only to the tests that use them
    ADVICE: ClassVar[Mapping[str, str]] = {}  # for a difference whose key would tell the user nothing

    @staticmethod
    def of(fields: Mapping[str, Any]) -> "Identity":
        return fields if isinstance(fields, Identity) else Identity(fields)

    @property
    def hash(self) -> str:
        return content_hash(self._as_stored())[:16]

    @property
    def settings(self) -> dict[str, Any]:
        """What every test's result depends on."""
        others = tuple(f"{key}." for key in (*self.SELECTION, *self.DEFINITIONS))
        return {key: value for key, value in flattened(self._as_stored()).items() if not f"{key}.".startswith(others)}

    @property
    def definitions(self) -> dict[str, dict[str, Any]]:
        """Each entry's dotted keys, under the dotted name of the entry."""
        entries: dict[str, dict[str, Any]] = {}
        for key, value in flattened(self._as_stored()).items():
            for table in self.DEFINITIONS:
                if key.startswith(f"{table}."):
                    name = key.removeprefix(f"{table}.").split(".")[0]
                    entries.setdefault(f"{table}.{name}", {})[key] = value
        return entries

    @property
    def selection(self) -> dict[str, Any]:
        return {key: value for key, value in flattened(self._as_stored()).items() if key in self.SELECTION}

    def conflicts(self, earlier: Mapping[str, Any], whole: bool = True) -> list[Difference]:
        """Why a test could come out differently than under `earlier`. Unless `whole`, keys that we lack are skipped."""
        theirs, ours = type(self)(earlier), self.settings
        found = [difference for difference in _differences(theirs.settings, ours) if whole or difference.key in ours]
        if experiment := [difference for difference in found if difference.key == "experiment"]:
            return experiment  # every other key would differ too
        known = theirs.definitions
        for name, entry in self.definitions.items():
            found += _differences(known.get(name, entry), entry)
        return found

    def choices_changed(self, earlier: Mapping[str, Any]) -> list[Difference]:
        return list(_differences(type(self)(earlier).selection, self.selection))

    def explained(self, differences: list[Difference]) -> str:
        advice = [self.ADVICE[difference.key] for difference in differences if difference.key in self.ADVICE]
        return " ".join(["; ".join(map(str, differences[:6])) + ".", *advice])

    def _as_stored(self) -> dict[str, Any]:
        """Tuples become lists, and keys text."""
        return json.loads(json.dumps(self))


def flattened(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat = {}
    for key, value in tree.items():
        flat.update(flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def value_at(tree: Any, key: tuple[str, ...]) -> Any:
    """A nested setting, or None if it is missing."""
    for name in key:
        tree = tree.get(name) if isinstance(tree, Mapping) else None
    return tree


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[Difference]:
    for key in {**now, **then}:
        if then.get(key) != now.get(key):
            yield Difference(key, then.get(key), now.get(key))


def brief(value: object) -> str:
    text = json.dumps(value)
    return text if len(text) <= 90 else text[:87] + "..."
