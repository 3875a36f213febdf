"""One model's events, on their way to its viewers."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pain_cluster.saw.live.archive import ArchivedRun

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
        self.status = "The model loads when the first viewer connects."
        self._server: asyncio.AbstractEventLoop | None = None
        self._counting = False

    def publish(self, event: Event) -> None:
        """From any thread, once there has been a viewer. A bare `snapshot` says that the current run was lost."""
        assert self._server
        with suppress(RuntimeError):  # the server has stopped
            self._server.call_soon_threadsafe(self._apply, event)

    def _apply(self, event: Event) -> None:
        if event["type"] == "start":
            self.current = {key: value for key, value in event.items() if key != "type"} | {"text": ""}
        elif event["type"] == "token" and self.current:
            self.current["text"] += event["text"]
        elif self.current:
            self.current = None
        else:
            return
        self._send(self._snapshot() if event["type"] == "snapshot" else event)

    def _snapshot(self) -> Event:
        # A run is kept a moment before its `end` is sent, and until then it is the current one.
        ended = [run for run in self.history() if not self.current or run.key != self.current["key"]]
        history = [run.as_json() | {"text": run.reply} for run in ended]
        return {"type": "snapshot", "history": history, "current": self.current}

    def _send(self, event: Event) -> None:
        encoded = _encoded(event)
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
