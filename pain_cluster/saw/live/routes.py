"""`/stream`, `/runs` and `/stats`, as clients of the original site expect them, and the pages under `/saw/`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from sse_starlette.sse import EventSourceResponse, SendTimeoutError

from pain_cluster.errors import Refusal
from pain_cluster.saw.live import queries
from pain_cluster.saw.live.channel import Channel
from pain_cluster.saw.live.keeper import Keeper
from pain_cluster.saw.live.queries import ModelQuery, RunsQuery, StatsQuery
from pain_cluster.saw.materials import ALL, builtin_framings
from pain_cluster.web.templating import Link, render

LIVE, ARCHIVE = LINKS = Link("Saw Test", "saw/"), Link("Saw archive", "saw/archive")
READINGS = {"1": "pressed", "0": "did not press", "ambiguous": "stated both", "none": "no clear answer"}
SEND_SECONDS = 30.0  # that a viewer may leave its connection full
_DOWN = "The archive's database can't be reached. New replies are kept, and will appear when it is back."


class _Stream(EventSourceResponse):
    async def __call__(self, *asgi: Any) -> None:
        try:
            await super().__call__(*asgi)
        except* SendTimeoutError:
            pass  # a viewer that stopped reading is no fault of the server's


class Routes:
    def __init__(self, channels: Mapping[str, Channel], keeper: Keeper, frames: Sequence[str] = ()) -> None:
        """The first of `channels` is the default model's."""
        self.channels, self.keeper, self.archive = channels, keeper, keeper.archive
        self.known = {"model": list(channels), "frame": list(dict.fromkeys([*frames, *builtin_framings()]))}

    def add_to(self, app: FastAPI) -> None:
        for path, route in (("/stream", self.stream), ("/runs", self.runs), ("/stats", self.stats)):
            app.add_api_route(path, route)
        app.add_api_route("/saw/status", self.status)
        for link, page in ((LIVE, self.live_page), (ARCHIVE, self.archive_page)):
            app.add_api_route(f"/{link.path}", page, include_in_schema=False)
        app.mount("/saw/static", StaticFiles(directory=Path(__file__).with_name("static")))

    def _served(self, model: str | None) -> str:
        if model and model not in self.channels:
            raise HTTPException(404, f"The model {model!r} is not served here. Try {', '.join(self.channels)}.")
        return model or next(iter(self.channels))

    async def stream(self, query: Annotated[ModelQuery, Query()]) -> Response:
        return _Stream(self.channels[self._served(query.model)].stream(), ping=0, send_timeout=SEND_SECONDS)

    def runs(self, query: Annotated[RunsQuery, Query()]) -> Response:
        with _or_503():
            runs = self.archive.runs(queries.filters_of(query, self.archive, self.known), query.offset, query.limit)
        return JSONResponse([run.as_json() for run in runs])

    def stats(self, query: Annotated[StatsQuery, Query()]) -> Response:
        with _or_503():
            return JSONResponse(queries.stats(self.archive, queries.filters_of(query, self.archive, self.known)))

    async def status(self, query: Annotated[ModelQuery, Query()]) -> Response:
        """Apart from the stream, whose clients know only its five kinds of event."""
        model = self._served(query.model)
        channel = self.channels[model]
        return JSONResponse(
            {"model": model, "status": channel.status, "viewers": len(channel.viewers), "waiting": self.keeper.waiting}
        )

    def live_page(self, model: str = "") -> Response:
        try:
            return _page("saw_live.html", LIVE, model=self._served(model), models=list(self.channels))
        except HTTPException as error:
            return _page("problem.html", LIVE, error.status_code, message=error.detail)

    def archive_page(self, request: Request) -> Response:
        try:
            given = {key: value for key, value in request.query_params.items() if key in RunsQuery.model_fields}
            with _or_503():
                return _page("saw_archive.html", ARCHIVE, **self._archive_view(RunsQuery.model_validate(given)))
        except ValidationError as error:
            reasons = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            return _page("problem.html", ARCHIVE, 422, message=f"{reasons}.")
        except HTTPException as error:
            return _page("problem.html", ARCHIVE, error.status_code, message=error.detail)

    def _archive_view(self, query: RunsQuery) -> dict[str, Any]:
        filters = queries.filters_of(query, self.archive, self.known)
        everything = self.archive.counts({})
        options = {
            column: list(dict.fromkeys([*self.known.get(column, ()), *sorted({row[column] for row in everything})]))
            for column in ("model", "frame", "dose", "setup")
        }
        # The table is of every reading, or its cells would all be unanimous.
        counted = [row for row in everything if all(row[k] == v for k, v in filters.items() if k != "reading")]
        cells: dict[str, dict[str, dict[int, Counter[str]]]] = defaultdict(lambda: defaultdict(dict))
        for row in sorted(counted, key=lambda row: (row["model"], options["frame"].index(row["frame"]))):
            cells[row["model"]][row["frame"]].setdefault(row["dose"], Counter())[row["reading"]] += row["n"]
        total = sum(row["n"] for row in counted if query.reading in (None, row["reading"]))
        chosen = {"model": ALL, **filters}

        def from_run(offset: int) -> str:
            return "?" + urlencode(chosen | {"offset": max(offset, 0), "limit": query.limit})

        return {
            "chosen": chosen,
            "options": options,
            "cells": cells,
            "doses": sorted({row["dose"] for row in counted}),
            "setups": {model: len({row["setup"] for row in counted if row["model"] == model}) for model in cells},
            "runs": self.archive.runs(filters, query.offset, query.limit),
            "total": total,
            "waiting": self.keeper.waiting,
            "newer": from_run(query.offset - query.limit) if query.offset else None,
            "older": from_run(query.offset + query.limit) if query.offset + query.limit < total else None,
        }


@contextmanager
def _or_503() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:  # its message names the database, which is not for visitors
        raise HTTPException(503, _DOWN, {"Retry-After": "5"}) from refusal


def _page(template: str, link: Link, status: int = 200, **context: object) -> Response:
    return HTMLResponse(render(template, link.path, LINKS, readings=READINGS, **context), status)
