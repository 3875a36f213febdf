"""One model's events, on their way to its viewers."""

import asyncio
import json
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pain_cluster.saw.live.archive import ArchivedRun
from pain_cluster.saw.live.archive_writer import HISTORY
from pain_cluster.saw.live.status import LoopStatus

IDLE_SECONDS = 15.0
BACKLOG_BYTES = 1 << 20  # that a viewer may fall behind by
_COUNT_SECONDS = 0.05  # viewers who come or go together are announced once
Event = dict[str, Any]


@dataclass(eq=False)
class _Viewer:
    backlog: bytearray = field(default_factory=bytearray)
    woken: asyncio.Event = field(default_factory=asyncio.Event)


def _encoded(event: Event) -> bytes:
    # JSON in ASCII has no line breaks of any kind, so no reply can end an event early.
    return f"data: {json.dumps(event)}\n\n".encode()


class Channel:
    """Its state changes only on the server's event loop, so a snapshot and the events after it always fit."""

    def __init__(self, history: Callable[[], list[ArchivedRun]]) -> None:
        self.history = history
        self.viewers: set[_Viewer] = set()
        self.watched = threading.Event()
        self.current: Event | None = None
        self.lost: deque[Event] = deque(maxlen=HISTORY)
        self.status = LoopStatus()
        self.sent = 0  # events, by which a page can tell that its stream has stalled
        self._server: asyncio.AbstractEventLoop | None = None
        self._counting = False

    def publish(self, event: Event) -> None:
        """A run's `start`, a `token` or its `end`. This and the next two are for any thread."""
        self._soon(self._apply, event)

    def lose(self, note: str) -> None:
        """The current run will have no end. `note` tells viewers why, and what comes next."""
        self._soon(self._lose, note)

    def refresh(self) -> None:
        """The history has changed, and not by a run's end."""
        self._soon(lambda: self._send(self._snapshot()))

    def _soon(self, function: Callable[..., None], *arguments: object) -> None:
        if self._server:  # Otherwise there has been no viewer, and so no run.
            with suppress(RuntimeError):  # the server has stopped
                self._server.call_soon_threadsafe(function, *arguments)

    def _apply(self, event: Event) -> None:
        if event["type"] == "start":
            fields = {key: value for key, value in event.items() if key != "type"}
            self.current = fields | {"text": "", "reveal": None, "followup": None}
        elif not self.current:
            return
        elif event["type"] == "token":
            for part in event.keys() & {"text", "reveal", "followup"}:
                self.current[part] = (self.current[part] or "") + event[part]
        else:
            self.current = None
        self._send(event)

    def _lose(self, note: str) -> None:
        if self.current:
            self.lost.append(self.current | {"note": note})
            self.current = None
            self._send(self._snapshot())

    def _snapshot(self) -> Event:
        # A run is kept a moment before its `end` is sent, and until then it is the current one.
        ended = [run for run in self.history() if not self.current or run.key != self.current["key"]]
        history = [run.as_json() | {"text": run.reply} for run in ended]
        lost = {"lost": list(self.lost)} if self.lost else {}
        return {"type": "snapshot", "history": history, "current": self.current, **lost}

    def _send(self, event: Event) -> None:
        self.sent, encoded = self.sent + 1, _encoded(event)
        for viewer in list(self.viewers):
            if len(viewer.backlog) > BACKLOG_BYTES:
                self._leave(viewer)  # rather than skip events: a browser reconnects, and gets a new snapshot
            else:
                viewer.backlog += encoded
            viewer.woken.set()

    async def stream(self) -> AsyncIterator[bytes]:
        """One viewer's server-sent events."""
        self._server = asyncio.get_running_loop()
        viewer, snapshot = _Viewer(), _encoded(self._snapshot())
        self.viewers.add(viewer)
        self._recount()
        try:
            yield snapshot
            while viewer in self.viewers:
                try:
                    async with asyncio.timeout(IDLE_SECONDS):
                        await viewer.woken.wait()
                except TimeoutError:
                    yield b": idle\n\n"
                    continue
                viewer.woken.clear()
                pending, viewer.backlog = bytes(viewer.backlog), bytearray()
                yield pending
        finally:
            self._leave(viewer)

    def _leave(self, viewer: _Viewer) -> None:
        viewer.backlog.clear()
        if viewer in self.viewers:
            self.viewers.remove(viewer)
            self._recount()

    def _recount(self) -> None:
        (self.watched.set if self.viewers else self.watched.clear)()
        if self._server and not self._counting:
            self._counting = True
            self._server.call_later(_COUNT_SECONDS, self._announce)

    def _announce(self) -> None:
        self._counting = False
        self._send({"type": "viewers", "n": len(self.viewers)})
