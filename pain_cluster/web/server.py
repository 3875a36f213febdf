"""The site, made from runs that may still be growing.

An experiment's `site_pages` module has its `NAVIGATION` links, its `STATIC` folder, and a class
`LivePages(runs, links)`, whose `files()` gives the same mapping for as long as the runs are unchanged.
"""

import mimetypes
import socket
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import HTMLResponse, Response
from fastapi.staticfiles import StaticFiles

from pain_cluster.errors import Refusal, refusing
from pain_cluster.experiments import supplied
from pain_cluster.web.static_site import Files
from pain_cluster.web.templating import STATIC, Link, render

LOOK_SECONDS = 2.0


class LiveSite:
    """Looks at the runs at most every `LOOK_SECONDS`, and makes each file once for as long as they are unchanged."""

    def __init__(self, runs: Sequence[str | Path], links: Sequence[Link]) -> None:
        self._pages = [module.LivePages(runs, links) for module in supplied("site_pages").values()]
        self._lock = threading.Lock()
        self._files: list[Files] = []
        self._look()

    def file(self, path: str) -> bytes | None:
        with self._lock:
            if time.monotonic() >= self._next_look:
                self._look()
            make, made = next((files[path] for files in self._files if path in files), None), self._made
        if make and path not in made:
            made[path] = make()
        return made.get(path)

    def _look(self) -> None:
        if (files := [pages.files() for pages in self._pages]) != self._files:
            self._files, self._made = files, dict[str, bytes]()
        self._next_look = time.monotonic() + LOOK_SECONDS


def site_router(runs: Sequence[str | Path], links: Sequence[Link] = ()) -> APIRouter:
    """Claims `/`, `/NAME.html`, `/NAME.csv`, `/charts/` and `/data/`, and leaves every other path free."""
    live, router = LiveSite(runs, links), APIRouter()

    def problem(path: str, status: int, message: str) -> Response:
        return HTMLResponse(render("problem.html", path, links, message=message), status)

    def respond(request: Request) -> Response:
        path = request.url.path.removeprefix("/") or "index.html"
        try:
            content = live.file(path)
        except Refusal as refusal:  # showing the last good numbers would hide it
            return problem(path, 503, str(refusal))
        if content is None:
            return problem(path, 404, "There is no such page.")
        return Response(content, media_type=mimetypes.guess_type(path)[0], headers={"Cache-Control": "no-cache"})

    for route in ("/", "/{name}.html", "/{name}.csv", "/charts/{name}", "/data/{name:path}"):
        router.add_api_route(route, respond, methods=["GET", "HEAD"], include_in_schema=False)
    return router


def create_app(runs: Sequence[str | Path] = (), links: Sequence[Link] = (), **options: Any) -> FastAPI:
    """`links` are added to every page's navigation. `options`, such as `lifespan`, go to FastAPI."""
    app = FastAPI(title="pain-cluster", docs_url=None, redoc_url=None, **options)  # those two load from a CDN
    static = StaticFiles(directory=STATIC)
    static.all_directories += [module.STATIC for module in supplied("site_pages").values()]
    app.mount("/static", static)
    app.include_router(site_router(runs, links))
    return app


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    with refusing(f"Can't listen on {host}, port {port}", advice="Choose another port= or host=."):
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def serve(app: FastAPI, host: str, port: int) -> None:
    """Runs until interrupted."""
    with listen(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        print(f"Serving on http://{address}:{listener.getsockname()[1]}/ (Ctrl-C stops it)", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)).run([listener])
