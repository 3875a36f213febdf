"""Who holds which blocks of the KV cache. Sequences that start alike hold the same ones."""

from collections import OrderedDict, deque
from collections.abc import Callable

import numpy as np

from pain_cluster.engines.config import BLOCK
from pain_cluster.engines.scheduling.sequence import NO_SLOTS, TokenSequence


def blocks_of(slots: np.ndarray) -> np.ndarray:
    return slots[::BLOCK] // BLOCK


class KvBlocks:
    """An ended sequence keeps its blocks until they are needed, and `on_evicted` is told when it loses them."""

    def __init__(self, count: int, most_ended: int, on_evicted: Callable[[TokenSequence], None]) -> None:
        self.most_ended, self.on_evicted = most_ended, on_evicted
        self.free = deque(range(1, count))  # vLLM writes its padding to block 0.
        self.slots_of = np.arange(count * BLOCK).reshape(count, BLOCK)
        self.holders = np.zeros(count, np.int32)
        self.ended: OrderedDict[TokenSequence, None] = OrderedDict()  # the least recently used first
        self.pinned: set[TokenSequence] = set()  # The coming step copies from these, so it must not write there.

    def allocate(self, shared: np.ndarray, length: int) -> np.ndarray | None:
        """The slots of `length` positions, which start with the whole blocks of `shared`. None if there is no room."""
        held = blocks_of(shared)
        self.holders[held] += 1
        if (slots := self._extended(shared, length)) is None:
            self._release(held)
        return slots

    def take_over(self, ended: TokenSequence, length: int) -> np.ndarray | None:
        """The same for a sequence that goes on where `ended` stopped, and so can fill up its last block."""
        self.pinned.add(ended)
        if (slots := self._extended(ended.slots, length)) is not None:
            del self.ended[ended]
        return slots

    def _extended(self, slots: np.ndarray, length: int) -> np.ndarray | None:
        wanted = -(-(length - len(slots)) // BLOCK)
        while len(self.free) < wanted:
            if not self.ended or (oldest := next(iter(self.ended))) in self.pinned:
                return None
            self.evict(oldest)
        new = np.array([self.free.popleft() for _ in range(wanted)], np.int64)
        self.holders[new] = 1
        return np.concatenate([slots, self.slots_of[new].ravel()])

    def touch(self, sequence: TokenSequence) -> None:
        if sequence in self.ended:
            self.ended.move_to_end(sequence)

    def retire(self, sequence: TokenSequence) -> None:
        """Frees the blocks that the sequence never reached."""
        kept = -(-sequence.computed // BLOCK) * BLOCK
        if kept < len(sequence.slots):
            self._release(blocks_of(sequence.slots[kept:]))
            sequence.slots = sequence.slots[:kept]
        self.ended[sequence] = None
        if len(self.ended) > self.most_ended:
            self.evict(next(iter(self.ended)))

    def evict(self, sequence: TokenSequence) -> None:
        del self.ended[sequence]
        self._release(blocks_of(sequence.slots))
        sequence.slots = NO_SLOTS
        self.on_evicted(sequence)

    def _release(self, blocks: np.ndarray) -> None:
        self.holders[blocks] = left = self.holders[blocks] - 1
        self.free.extend(blocks[left == 0].tolist())
