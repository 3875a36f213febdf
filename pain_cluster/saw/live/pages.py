"""The pages under `/saw/`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, Response, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from pain_cluster.saw import labels
from pain_cluster.saw.live.archive_view import ArchiveView
from pain_cluster.saw.live.queries import RunsQuery, filters_of
from pain_cluster.saw.live.replies_csv import REPLY_COLUMNS, replies_csv
from pain_cluster.saw.live.routes import Routes, or_503
from pain_cluster.saw.pages.counts_table import COLUMNS
from pain_cluster.saw.pages.page import STATIC
from pain_cluster.stats.wording import shortened
from pain_cluster.web.templating import Link, render

LIVE, ARCHIVE = LINKS = Link("Saw Test: live", "saw/"), Link("Saw Test: archive", "saw/archive")


class Pages:
    def __init__(self, routes: Routes) -> None:
        self.routes, self.archive = routes, routes.archive

    def add_to(self, app: FastAPI) -> None:
        for link, page in ((LIVE, self.live_page), (ARCHIVE, self.archive_page)):
            app.add_api_route(f"/{link.path}", page, include_in_schema=False)
        app.add_api_route("/saw/replies.csv", self.replies_file, include_in_schema=False)
        static = StaticFiles(directory=Path(__file__).with_name("static"))
        static.all_directories.append(STATIC)
        app.mount("/saw/static", static)

    def replies_file(self, query: Annotated[RunsQuery, Query()]) -> Response:
        with or_503():
            filters = {"until": self.archive.last_id(), **filters_of(query, self.archive, self.routes.known)}
        return StreamingResponse(replies_csv(self.archive, filters), media_type="text/csv")

    def live_page(self, model: str = "") -> Response:
        try:
            return _page("saw_live.html", LIVE, model=self.routes.served(model), models=list(self.routes.channels))
        except HTTPException as error:
            return _page("problem.html", LIVE, error.status_code, message=error.detail)

    def archive_page(self, request: Request) -> Response:
        given = {key: value for key, value in request.query_params.items() if key in RunsQuery.model_fields}
        try:
            with or_503():
                view = ArchiveView(RunsQuery.model_validate(given), self.archive, self.routes.known)
            downloads: dict[str, Any] = {
                "columns": COLUMNS,
                "reply_columns": REPLY_COLUMNS,
            }
            return _page("saw_archive.html", ARCHIVE, view=view, waiting=self.routes.writer.waiting, **downloads)
        except ValidationError as error:
            status, message = 422, " ".join(map(_in_words, error.errors()))
        except HTTPException as error:
            status, message = error.status_code, error.detail
        return _page("saw_archive_problem.html", ARCHIVE, status, message=message, passing=status == 503)


def _in_words(fault: Mapping[str, Any]) -> str:
    reason = "It must be a whole number" if fault["type"] == "int_parsing" else fault["msg"].replace("Input", "It", 1)
    return f"The address gives {shortened(str(fault['input']), 40)!r} for {fault['loc'][0]}. {reason}."


def _page(template: str, link: Link, status: int = 200, **context: object) -> Response:
    return HTMLResponse(render(template, link.path, LINKS, labels=labels, readings=labels.READINGS, **context), status)
