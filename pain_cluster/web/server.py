"""The site, made from runs that may still be growing."""

import mimetypes
import socket
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, Response
from fastapi.staticfiles import StaticFiles

from pain_cluster.errors import Refusal, refusing
from pain_cluster.experiments import supplied
from pain_cluster.web.site import WholeSite
from pain_cluster.web.templating import STATIC, Link, render

LOOK_SECONDS = 2.0


class LiveSite:
    """Looks at the runs at most every `LOOK_SECONDS`, and makes each file once for as long as they are unchanged."""

    def __init__(self, runs: Sequence[str | Path], links: Sequence[Link]) -> None:
        self._site = WholeSite(runs, live=True, links=links)
        self._lock = threading.Lock()
        self._made: dict[Callable[[], bytes], bytes] = {}
        self._next_look = time.monotonic() + LOOK_SECONDS

    def file(self, path: str) -> bytes | None:
        with self._lock:
            if time.monotonic() >= self._next_look:
                self._look()
            make, made = self._site.files.get(path), self._made
        if make is None:
            return None
        if make not in made:
            made[make] = make()
        return made[make]

    def _look(self) -> None:
        before = self._site.files
        self._site.look()
        if self._site.files is not before:
            self._made = {make: self._made[make] for make in self._site.files.values() if make in self._made}
        self._next_look = time.monotonic() + LOOK_SECONDS


def _not_found(request: Request, links: Sequence[Link]) -> Response:
    return HTMLResponse(render("not_found.html", request.url.path.removeprefix("/"), links), 404)


def site_router(runs: Sequence[str | Path], links: Sequence[Link] = ()) -> APIRouter:
    """Claims `/`, `/NAME.html`, `/NAME.csv`, `/charts/`, `/data/` and `/manuscript/`, and no other path."""
    live, router = LiveSite(runs, links), APIRouter()

    def respond(request: Request) -> Response:
        path = request.url.path.removeprefix("/") or "index.html"
        try:
            content = live.file(path)
        except Refusal as refusal:  # showing the last good numbers would hide it
            return HTMLResponse(render("problem.html", path, links, message=str(refusal)), 503)
        if content is None:
            return _not_found(request, links)
        return Response(content, media_type=mimetypes.guess_type(path)[0], headers={"Cache-Control": "no-cache"})

    for route in ("/", "/{name}.html", "/{name}.csv", "/charts/{name}", "/data/{name:path}", "/manuscript/{name:path}"):
        router.add_api_route(route, respond, methods=["GET", "HEAD"], include_in_schema=False)
    return router


def create_app(runs: Sequence[str | Path] = (), links: Sequence[Link] = (), **options: Any) -> FastAPI:
    """`links` are added to every page's navigation. `options`, such as `lifespan`, go to FastAPI."""
    app = FastAPI(title="pain-cluster", docs_url=None, redoc_url=None, **options)  # those two load from a CDN
    static = StaticFiles(directory=STATIC)
    static.all_directories += [module.STATIC for module in supplied("site_pages").values()]
    app.mount("/static", static)
    app.include_router(site_router(runs, links))

    @app.exception_handler(404)
    async def unknown(request: Request, error: Exception) -> Response:
        """Routes raise FastAPI's own class, and their clients expect JSON. An unknown address raises Starlette's."""
        if isinstance(error, HTTPException):
            return await http_exception_handler(request, error)
        return _not_found(request, links)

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
