"""Plans a step in which the lower layers compute each distinct row once.

The *lower layers* are the blocks up to and including the first steered one, the *boundary*. A row there depends only on
tokens, so if any sequence has had it, in this step or a recent one, its keys and values are copied, and its stream is
taken from a ring of those that have left the boundary. Merging rows by their prefix is the idea of RadixMLP (Feil and
Lipp, arXiv:2601.15013).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pain_cluster.engines.scheduling.index import PrefixIndex
from pain_cluster.engines.scheduling.sequence import NO_SLOTS, Copy, TokenSequence, Window

_NEVER = -(2**62)


def ring_rows(batch_tokens: int) -> int:
    """Enough for the tests of a chat to find each other's rows, and half a GiB at a width of 8,192 in bfloat16."""
    return max(2**15, 4 * batch_tokens)


class SharedRows(NamedTuple):
    """What a worker needs beyond vLLM's own account of a step. Its arrays follow the order of the step's windows."""

    boundary: int
    reused: np.ndarray  # for each window, how many of its first rows the lower layers leave out
    ring: np.ndarray  # for each row, where its stream is in the ring
    lower_copy: Copy  # to be made in each layer after its rows are written, and before they attend
    upper_copy: Copy
    whole_last_block: bool  # Otherwise only each window's last row is read there.


class LowerLayers:
    def __init__(self, boundary: int, depth: int, first_readout: int, slots: int, batch_tokens: int) -> None:
        self.depth, self.first_readout = depth, first_readout
        self.ring_rows, self.batch_tokens = ring_rows(batch_tokens), batch_tokens
        self.index = PrefixIndex()
        self.written = 0  # rows, ever; the ring holds the last of them
        self.serials = np.full(slots, _NEVER)  # for each slot of the KV cache, which of those its stream is
        self.origins = np.arange(slots)  # Each slot is its own, except while copies are being joined.
        self.boundary = self._clipped(boundary)

    def _clipped(self, layer: int) -> int:
        return min(layer, self.depth - 2)  # The last block has savings of its own.

    def choose_boundary(self, first_steered: list[int]) -> None:
        """Call it while nothing runs. Any boundary gives right answers, since steering below it is in the keys."""
        ranked = sorted(map(self._clipped, first_steered), reverse=True)
        _, best = max((((layer + 1) * count, layer) for count, layer in enumerate(ranked, 1)), default=(0, None))
        if best is not None and best != self.boundary:
            self.boundary = best
            self.written += self.ring_rows  # The ring holds another layer's streams.

    def skip(self, windows: Sequence[Window]) -> None:
        """For a step that shares nothing, and so writes nothing to the ring."""
        self.serials[[window.sequence.slots[window.start] for window in windows]] = _NEVER

    def plan(self, windows: Sequence[Window]) -> SharedRows:
        before = self.written
        oldest = before + self.batch_tokens - self.ring_rows  # that this step can't overwrite
        reused, slots, upper, lower = [], [], [], []
        for window in windows:
            sequence, start, end, copy = window
            if copy:
                upper.append(copy)
                self.serials[copy.targets] = self.serials[copy.sources]
            # A step has at least one row in every layer.
            keep_last = self.first_readout < self.boundary or (window is windows[-1] and self.written == before)
            own = sequence.slots[start:end]
            slots.append(own)
            if start >= sequence.known:  # Its one token is still on the device, so no other can be known to have it.
                self.serials[own[0]] = self.written
                self.written += 1
                reused.append(0)
                continue
            sources = self._sources(sequence, start, end - keep_last, oldest)
            if count := len(sources):
                lower.append(Copy(sources, own[:count]))
                self.serials[own[:count]] = self.serials[sources]
            if new := end - start - count:
                self.serials[own[count:]] = np.arange(self.written, self.written + new)
                self.written += new
            reused.append(count)
            self.index.put(sequence, sequence.lower_keys[:end])
        ring = self.serials[np.concatenate(slots)] % self.ring_rows
        reads = (window.sequence.request.read for window in windows)
        whole = any(read and self.depth - 1 in read.layers for read in reads)
        copies = self._at_once(upper + lower), self._at_once(upper)
        return SharedRows(self.boundary, np.array(reused), ring, *copies, whole)

    def _sources(self, sequence: TokenSequence, start: int, end: int, oldest: int) -> np.ndarray:
        """The slots in which others have the first of these positions."""
        read = sequence.request.read
        if start == end or (read and min(read.layers) < self.boundary):
            return NO_SLOTS
        if not (found := self.index.longest(sequence.lower_keys[:end], more_than=start)):
            return NO_SLOTS
        sources = found[0].slots[start : found[1]]
        lost = self.serials[sources] < oldest
        return sources[: lost.argmax()] if lost.any() else sources

    def _at_once(self, copies: list[Copy]) -> Copy:
        """Joins the copies. One whose source is another's target goes back to the slot that is really written."""
        if not copies:
            return Copy(NO_SLOTS, NO_SLOTS)
        sources, targets = map(np.concatenate, zip(*copies, strict=True))
        self.origins[targets] = sources
        while not np.array_equal(earlier := self.origins[sources], sources):
            sources = earlier
        self.origins[targets] = targets
        return Copy(sources, targets)
