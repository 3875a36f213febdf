"""Fills each step with rows: first those of running sequences, then new ones in the order that they came.

A sequence gets the blocks for its whole reply when it starts, so it is never preempted. It waits until there is room.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from pain_cluster.engines.config import BLOCK
from pain_cluster.engines.scheduling.blocks import KvBlocks
from pain_cluster.engines.scheduling.index import PrefixIndex
from pain_cluster.engines.scheduling.keys import PositionKeys
from pain_cluster.engines.scheduling.sequence import NO_SLOTS, Copy, TokenSequence, Window
from pain_cluster.engines.scheduling.shared_rows import LowerLayers, SharedRows

_MOST_ENDED = 4096  # sequences, each of which holds some 20 KB on the host
_MOST_STATES = 100_000


class StepSettings(NamedTuple):
    depth: int
    layer: int
    monitor_layer: int
    blocks: int
    batch_size: int
    batch_tokens: int
    prefix_cache: str = "history"
    share_rows: bool = True
    compiled: bool = False  # Then a step that only decodes replays its graph, and shares no rows.


class Step(NamedTuple):
    windows: list[Window]
    started: int  # The windows from this one on are of new sequences.
    ended: set[str]  # since the last step
    shared: SharedRows | None


class StepScheduler:
    def __init__(self, settings: StepSettings) -> None:
        self.settings = settings
        self.waiting: deque[TokenSequence] = deque()
        self.running: dict[TokenSequence, None] = {}
        self.ended: set[str] = set()
        self.rows_by_layer = np.zeros(settings.depth, np.int64)  # that have entered each block
        self.forget()

    def forget(self) -> None:
        """Empties the cache. Call it while nothing runs."""
        assert not self.running
        settings = self.settings
        self.keys, self.index = PositionKeys(settings.layer, settings.prefix_cache == "salted"), PrefixIndex()
        self.blocks = KvBlocks(settings.blocks, _MOST_ENDED + settings.batch_size, self._unlist)
        self.continued: list[TokenSequence] = []
        first_readout, slots = min(settings.layer, settings.monitor_layer), settings.blocks * BLOCK
        self.lower = LowerLayers(settings.layer, settings.depth, first_readout, slots, settings.batch_tokens)

    def _unlist(self, sequence: TokenSequence) -> None:
        self.index.discard(sequence)
        self.lower.index.discard(sequence)

    def add(self, sequence: TokenSequence) -> None:
        self.waiting.append(sequence)

    def end(self, sequence: TokenSequence) -> None:
        del self.running[sequence]
        self.ended.add(sequence.id)
        self.blocks.retire(sequence)
        if self.settings.prefix_cache == "off":
            self.blocks.evict(sequence)
            return
        self.index.put(sequence, sequence.keys[: sequence.settled])
        if self.settings.share_rows:
            self.lower.index.put(sequence, sequence.lower_keys[: sequence.settled])

    def cancel(self) -> None:
        self.waiting.clear()
        for sequence in list(self.running):
            self.end(sequence)

    def schedule(self) -> Step | None:
        """A sequence whose last token is still on the device goes on all the same, which async scheduling needs."""
        self._tidy()
        windows, room = [], self.settings.batch_tokens
        for sequence in self.running:
            if room and sequence.computed < len(sequence.keys):
                windows.append(self._advance(sequence, room))
                room -= windows[-1].end - windows[-1].start
        started = len(windows)
        while room and self.waiting and (window := self._start(self.waiting[0], room)):
            self.running[self.waiting.popleft()] = None
            windows.append(window)
            room -= window.end - window.start
        if not windows:
            return None
        shared = self._share(windows)
        self.rows_by_layer += self.settings.batch_tokens - room
        if shared:
            self.rows_by_layer[: shared.boundary + 1] -= shared.reused.sum()
        ended, self.ended = self.ended, set()
        return Step(windows, started, ended, shared)

    def _tidy(self) -> None:
        self.blocks.pinned.clear()
        for sequence in self.continued:
            if sequence in self.blocks.ended:
                self.blocks.evict(sequence)
            else:
                self._unlist(sequence)
        self.continued.clear()
        if self.running or not self.waiting:
            return
        if len(self.keys.states) > _MOST_STATES:
            self.forget()
        layers = (self.keys.first_steered_layer(sequence.request) for sequence in self.waiting)
        self.lower.choose_boundary([layer for layer in layers if layer is not None])

    def _advance(self, sequence: TokenSequence, room: int, copy: Copy | None = None) -> Window:
        start, prompt = sequence.computed, len(sequence.prompt)
        sequence.computed = end = min(prompt, start + room) if start < prompt else start + 1
        sequence.rows += end - start
        # A layer writes all its keys and values before any row attends, so this step's others can use them already.
        if start < prompt and self.settings.prefix_cache != "off":
            self.index.put(sequence, sequence.keys[:end])
        return Window(sequence, start, end, copy)

    def _start(self, sequence: TokenSequence, room: int) -> Window | None:
        request, prompt = sequence.request, len(sequence.prompt)
        if len(self.running) == self.settings.batch_size:
            return None
        # The adapter is switched by row, and shared rows change places from layer to layer.
        if self.running and next(iter(self.running)).request.adapter != request.adapter:
            return None
        keys = self.keys.of(sequence, self.settings.depth - 1)
        # The cache holds no residual stream, so a position that is to be read must be computed.
        found = None if request.read and request.read.units else self.index.longest(keys[:prompt])
        source, common = found or (None, 0)
        cached = min(common, prompt - 1)  # The last position gives the logits.
        whole, copy = cached - cached % BLOCK, None
        continues = source and source in self.blocks.ended and common == source.settled
        if source:
            self.blocks.touch(source)
        if source and continues and cached == common and self.settings.share_rows:
            slots = self.blocks.take_over(source, len(keys))
        else:
            slots = self.blocks.allocate(source.slots[:whole] if source else NO_SLOTS, len(keys))
            # Making room may have evicted the source.
            if slots is not None and source and self.settings.share_rows and whole < cached <= len(source.slots):
                copy = Copy(source.slots[whole:cached], slots[whole:cached])
                self.blocks.pinned.add(source)
            else:
                cached = whole
        if slots is None:
            return None
        if source and continues:
            self.continued.append(source)  # After this step, the new sequence has all that it has.
        sequence.keys, sequence.lower_keys, sequence.slots = keys, self.keys.of(sequence, self.lower.boundary), slots
        sequence.known, sequence.computed = prompt, cached
        return self._advance(sequence, room, copy)

    def _share(self, windows: list[Window]) -> SharedRows | None:
        if not self.settings.share_rows:
            return None
        if self.settings.compiled and all(window.start >= len(window.sequence.prompt) for window in windows):
            self.lower.skip(windows)
            return None
        return self.lower.plan(windows)
