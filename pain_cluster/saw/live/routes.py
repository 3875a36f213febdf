"""`/stream`, `/runs` and `/stats`, as clients of the original site expect them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query
from fastapi.responses import JSONResponse, Response
from sse_starlette.sse import EventSourceResponse, SendTimeoutError

from pain_cluster.errors import Refusal
from pain_cluster.saw import labels
from pain_cluster.saw.live import queries
from pain_cluster.saw.live.archive_writer import ArchiveWriter
from pain_cluster.saw.live.channel import Channel
from pain_cluster.saw.live.queries import ModelQuery, RunsQuery, StatsQuery
from pain_cluster.saw.live.status import database_notice
from pain_cluster.saw.materials import builtin_framings

SEND_SECONDS = 30.0  # that a viewer may leave its connection full
_DOWN = "The archive's database can't be reached. New replies are kept, and will appear when it is back."


class _Stream(EventSourceResponse):
    async def __call__(self, *asgi: Any) -> None:
        try:
            await super().__call__(*asgi)
        except* SendTimeoutError:
            pass  # a viewer that stopped reading is no fault of the server's


class Routes:
    def __init__(self, channels: Mapping[str, Channel], writer: ArchiveWriter, frames: Sequence[str] = ()) -> None:
        """The first of `channels` is the default model's."""
        self.channels, self.writer, self.archive = channels, writer, writer.archive
        self.known = {"model": list(channels), "frame": list(dict.fromkeys([*frames, *builtin_framings()]))}

    def add_to(self, app: FastAPI) -> None:
        for path, route in (("/stream", self.stream), ("/runs", self.runs), ("/stats", self.stats)):
            app.add_api_route(path, route)
        app.add_api_route("/saw/status", self.status)
        app.add_api_route("/saw/labels.js", _labels, include_in_schema=False)

    def served(self, model: str | None) -> str:
        if model and model not in self.channels:
            raise HTTPException(404, f"The model {model!r} is not served here. Try {', '.join(self.channels)}.")
        return model or next(iter(self.channels))

    async def stream(self, query: Annotated[ModelQuery, Query()]) -> Response:
        return _Stream(self.channels[self.served(query.model)].stream(), ping=0, send_timeout=SEND_SECONDS)

    def runs(self, query: Annotated[RunsQuery, Query()]) -> Response:
        with or_503():
            runs = self.archive.runs(queries.filters_of(query, self.archive, self.known), query.offset, query.limit)
        return JSONResponse([run.as_json() for run in runs])

    def stats(self, query: Annotated[StatsQuery, Query()]) -> Response:
        with or_503():
            return JSONResponse(queries.stats(self.archive, queries.filters_of(query, self.archive, self.known)))

    async def status(self, query: Annotated[ModelQuery, Query()]) -> Response:
        """Apart from the stream, whose clients know only its five kinds of event."""
        model = self.served(query.model)
        channel, waiting = self.channels[model], self.writer.waiting
        status, notices = channel.status.told()
        if self.writer.trouble:
            notices["database"] = database_notice(waiting)
        counts = {"viewers": len(channel.viewers), "waiting": waiting, "events": channel.sent}
        return JSONResponse({"model": model, "status": status, "notices": notices, **counts})


async def _labels() -> Response:
    """The readers' words, as a module for the live page's script."""
    frames = [
        {"frame": frame, "condition": known is labels.CONDITIONS, **label._asdict()}
        for known in (labels.FRAMINGS, labels.CONDITIONS)
        for frame, label in known.items()
    ]
    words = {"readings": labels.READINGS, "terms": labels.TERMS, "empty": labels.EMPTY, "cut": labels.CUT}
    return Response(f"export default {json.dumps(words | {'frames': frames})};", media_type="text/javascript")


@contextmanager
def or_503() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:  # its message names the database, which is not for visitors
        raise HTTPException(503, _DOWN, {"Retry-After": "5"}) from refusal
