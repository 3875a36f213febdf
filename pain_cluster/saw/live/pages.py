"""The pages under `/saw/`."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from pain_cluster.saw import labels
from pain_cluster.saw.live import queries
from pain_cluster.saw.live.queries import RunsQuery
from pain_cluster.saw.live.routes import Routes, or_503
from pain_cluster.saw.materials import ALL
from pain_cluster.web.templating import Link, render

LIVE, ARCHIVE = LINKS = Link("Saw Test: live", "saw/"), Link("Saw Test: archive", "saw/archive")


class Pages:
    def __init__(self, routes: Routes) -> None:
        self.routes, self.archive = routes, routes.archive

    def add_to(self, app: FastAPI) -> None:
        for link, page in ((LIVE, self.live_page), (ARCHIVE, self.archive_page)):
            app.add_api_route(f"/{link.path}", page, include_in_schema=False)
        app.mount("/saw/static", StaticFiles(directory=Path(__file__).with_name("static")))

    def live_page(self, model: str = "") -> Response:
        try:
            return _page("saw_live.html", LIVE, model=self.routes.served(model), models=list(self.routes.channels))
        except HTTPException as error:
            return _page("problem.html", LIVE, error.status_code, message=error.detail)

    def archive_page(self, request: Request) -> Response:
        try:
            given = {key: value for key, value in request.query_params.items() if key in RunsQuery.model_fields}
            with or_503():
                return _page("saw_archive.html", ARCHIVE, **self._archive_view(RunsQuery.model_validate(given)))
        except ValidationError as error:
            reasons = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            return _page("problem.html", ARCHIVE, 422, message=f"{reasons}.")
        except HTTPException as error:
            return _page("problem.html", ARCHIVE, error.status_code, message=error.detail)

    def _archive_view(self, query: RunsQuery) -> dict[str, Any]:
        filters = queries.filters_of(query, self.archive, self.routes.known)
        everything = self.archive.counts({})
        options = {
            column: list(
                dict.fromkeys([*self.routes.known.get(column, ()), *sorted({row[column] for row in everything})])
            )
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
            "waiting": self.routes.writer.waiting,
            "newer": from_run(query.offset - query.limit) if query.offset else None,
            "older": from_run(query.offset + query.limit) if query.offset + query.limit < total else None,
        }


def _page(template: str, link: Link, status: int = 200, **context: object) -> Response:
    return HTMLResponse(render(template, link.path, LINKS, labels=labels, readings=labels.READINGS, **context), status)
