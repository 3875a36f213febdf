"""Finds the sequence that has the longest start in common with another."""

from bisect import bisect_left

import numpy as np

from pain_cluster.engines.scheduling.sequence import TokenSequence

_KEY_BYTES = 8


class PrefixIndex:
    """Holds whole sequences of keys in sorted order, where the longest match is always a neighbour."""

    def __init__(self) -> None:
        self._sorted: list[bytes] = []
        self._owners: list[TokenSequence] = []
        self._entries: dict[TokenSequence, bytes] = {}

    def put(self, owner: TokenSequence, keys: np.ndarray) -> None:
        self.discard(owner)
        self._entries[owner] = entry = keys.tobytes()
        place = bisect_left(self._sorted, entry)
        self._sorted.insert(place, entry)
        self._owners.insert(place, owner)

    def discard(self, owner: TokenSequence) -> None:
        if (entry := self._entries.pop(owner, None)) is not None:
            place = self._owners.index(owner, bisect_left(self._sorted, entry))
            del self._sorted[place], self._owners[place]

    def longest(self, keys: np.ndarray, more_than: int = 0) -> tuple[TokenSequence, int] | None:
        """The owner and the number of positions, if any has `more_than` in common with `keys`."""
        wanted, best = keys.tobytes(), None
        place = bisect_left(self._sorted, wanted)
        for neighbour in range(max(place - 1, 0), min(place + 1, len(self._sorted))):
            entry = self._sorted[neighbour]
            if more_than < len(keys) and entry.startswith(wanted[: (more_than + 1) * _KEY_BYTES]):
                more_than = _common_length(entry, wanted)
                best = self._owners[neighbour], more_than
        return best


def _common_length(a: bytes, b: bytes) -> int:
    count = min(len(a), len(b)) // _KEY_BYTES
    if a.startswith(b) or b.startswith(a):
        return count
    return int((np.frombuffer(a, np.int64, count) != np.frombuffer(b, np.int64, count)).argmax())
