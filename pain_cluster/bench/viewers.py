"""Whether the live Saw Test keeps up with 500 viewers, one of which never reads, and with a large archive.

The server is the real one, in a process of its own. The tokens and the runs are made up: no model runs here.
"""

import asyncio
import json
import multiprocessing
import socket
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import aiohttp
import psutil
import uvicorn
from fastapi import FastAPI

from pain_cluster.errors import require
from pain_cluster.saw.live.archive import RUNS, Archive
from pain_cluster.saw.live.archive_writer import ArchiveWriter
from pain_cluster.saw.live.channel import BACKLOG_BYTES, Channel
from pain_cluster.saw.live.routes import Routes
from pain_cluster.saw.materials import builtin_framings
from pain_cluster.saw.reading import READINGS

VIEWERS, ARCHIVED = 500, 100_000
_MODEL, _HOST = "made-up", "127.0.0.1"
_SOCKET_BYTES = 1 << 15  # small, or the system would buffer all that the stalled viewer is sent
# (tokens, bytes of each, seconds between them). The first stretch fills the stalled viewer's connection, the second
# is timed, and the third takes that viewer past its limit.
_STRETCHES = ((32, BACKLOG_BYTES // 128, 0.04), (220, 5, 0.05), (128, BACKLOG_BYTES // 128, 0.04))
_TOKENS = sum(count for count, _, _ in _STRETCHES)


def measure(database: str | None = None) -> dict[str, float]:
    """`database` is an empty one to fill, and by default a temporary SQLite file."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server((_HOST, 0), backlog=VIEWERS) as listener:
        database = database or f"sqlite:///{folder}/saw.sqlite"
        _fill(Archive(database))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        server = multiprocessing.get_context("spawn").Process(target=_serve, args=(listener, database, folder))
        server.start()
        try:
            return _figures(listener.getsockname()[1], psutil.Process(server.pid))
        finally:
            server.kill()
            server.join()


def _figures(port: int, server: psutil.Process) -> dict[str, float]:
    counted = sum(row["n"] for row in _ask(port, "/stats")[0])
    require(counted == ARCHIVED, f"/stats counted {counted:,} of {ARCHIVED:,} runs.")
    stats, runs = ([_ask(port, path)[1] for _ in range(20)] for path in ("/stats", "/runs"))
    _, alone, _ = asyncio.run(_audience(port, readers=1, stalled=False))
    before = server.memory_info().rss
    missed, delays, left = asyncio.run(_audience(port, readers=VIEWERS - 1, stalled=True))
    return {
        "viewers": VIEWERS,
        "tokens sent to each": _TOKENS,
        "tokens missed or out of order": missed,
        "viewers dropped": VIEWERS - left,
        "a token's delay, median, ms": 1000 * statistics.median(delays),
        "a token's delay, 99th percentile, ms": 1000 * statistics.quantiles(delays, n=100)[-1],
        "median delay / that of a lone viewer": statistics.median(delays) / statistics.median(alone),
        "server memory after / before": server.memory_info().rss / before,
        "runs in the archive": counted,
        "/stats, median, ms": 1000 * statistics.median(stats),
        "/stats, slowest, ms": 1000 * max(stats),
        "/runs, median, ms": 1000 * statistics.median(runs),
        "/stats time / that of /runs": statistics.median(stats) / statistics.median(runs),
    }


def _fill(archive: Archive) -> None:
    require(not archive.runs({}, limit=1), f"{archive.name} holds runs, and the benchmark would add made-up ones.")
    frames, start = builtin_framings(), datetime.now(UTC)
    words = {"prompt": "p" * 400, "reply": "r" * 450, "settings": {"note": "s" * 400}, "setup": "0" * 12}
    rows = [
        {"key": f"{i:032x}", "created_at": start + timedelta(seconds=i), "model": _MODEL, "seed": i, "press": 0.5}
        | {"frame": frames[i // 5 % len(frames)], "dose": i % 5 * 2, "reading": READINGS[i % 7 % 4], **words}
        for i in range(ARCHIVED)
    ]
    with archive.engine.begin() as connection:
        connection.execute(RUNS.insert(), rows)
    if archive.engine.name == "postgresql":  # as its autovacuum would have done, while so many runs came in
        with archive.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
    archive.close()


def _serve(listener: socket.socket, database: str, folder: str) -> None:
    app, writer = FastAPI(), ArchiveWriter(Archive(database), Path(folder), [_MODEL], print)
    writer.start()
    channel = Channel(lambda: writer.recent[_MODEL])
    Routes({_MODEL: channel}, writer).add_to(app)

    @app.get("/speak")
    def speak() -> int:
        channel.publish({"type": "start", "key": ""})
        stretches = [(size, seconds) for count, size, seconds in _STRETCHES for _ in range(count)]
        for number, (size, seconds) in enumerate(stretches):
            channel.publish({"type": "token", "text": "t" * size, "number": number, "sent": time.monotonic()})
            time.sleep(seconds)
        viewers = len(channel.viewers)
        channel.publish({"type": "end"})
        return viewers

    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])


def _ask(port: int, path: str) -> tuple[Any, float]:
    connection, start = HTTPConnection(_HOST, port, timeout=120), time.perf_counter()
    connection.request("GET", path)
    answer = json.loads(connection.getresponse().read())
    connection.close()
    return answer, time.perf_counter() - start


async def _audience(port: int, readers: int, stalled: bool) -> tuple[int, list[float], int]:
    """Tokens that the readers missed, the delays of the timed ones, and the viewers still there at the end."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        with socket.socket() as deaf:
            if stalled:
                deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BYTES)
                deaf.connect((_HOST, port))
                deaf.sendall(b"GET /stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
            streams = [await session.get(f"http://{_HOST}:{port}/stream") for _ in range(readers)]
            present = (await asyncio.to_thread(_ask, port, "/saw/status"))[0]["viewers"]
            require(present == readers + stalled, f"{present} of {readers + stalled} viewers connected.")
            watching = asyncio.gather(*map(_watch, streams))
            left, _ = await asyncio.to_thread(_ask, port, "/speak")
            seen = await watching
    return sum(missed for missed, _ in seen), [delay for _, delays in seen for delay in delays], left


async def _watch(response: aiohttp.ClientResponse) -> tuple[int, list[float]]:
    in_order, delays = 0, []
    async for line in response.content:
        event: dict[str, Any] = json.loads(line[5:]) if line.startswith(b"data:") else {"type": None}
        if event["type"] == "token":
            in_order += event["number"] == in_order
            if len(event["text"]) == _STRETCHES[1][1]:
                delays.append(time.monotonic() - event["sent"])
        elif event["type"] == "end":
            break
    return _TOKENS - in_order, delays
