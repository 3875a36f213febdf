"""What the Saw Test's tests share: settings for a tiny model, a private Postgres, a server and a viewer."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
import uvicorn
from programs import missing
from support import KIT, Here

from jobs.serve import ServeConfig, with_models
from jobs.shared.settings import settings_for
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.live.archive import ArchivedRun

DATA = Path(__file__).parents[1] / "data" / "saw"
TINY = ["model=custom", "model.name=tiny", f"model.path={KIT / 'qwen2' / 'model'}"]
# The tiny models were trained to say one word. This has them go on, through odd bytes and special tokens.
BABBLING = ["saw.temperature=20", "saw.top_k=0", "saw.top_p=1"]
slow = pytest.mark.skipif(
    not os.environ.get("PAIN_CLUSTER_SLOW_TESTS"), reason="a real model is slow; set PAIN_CLUSTER_SLOW_TESTS=1"
)


def prepared(overrides, cache):
    """The plan, the model and the study that `jobs.saw OVERRIDES` would run, with no Ray."""
    from pain_cluster.saw.plan import SawPlan

    plan = SawPlan(settings_for("saw", BulkConfig, [*overrides, f"cache={cache}"]))
    model = plan.model(Here())
    plan.check(model)
    return plan, model, plan.study(model)


def a_run(number, **fields):
    when = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number, microseconds=7)
    usual = {"model": "tiny", "frame": "baseline", "dose": 0, "prompt": "Well?", "reply": "1", "reading": "1"}
    more = {"press": 0.1, "seed": 2**48 - 1, "setup": "first", "settings": {"layer": 2}}
    return ArchivedRun(f"key{number}", when, **usual | more | fields)


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Postgres:
    """A server of our own, in a temporary folder and on loopback."""

    def __init__(self, folder):
        places = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
        if shutil.which("pg_config"):
            places.insert(0, subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        initdb = shutil.which("initdb", path=os.pathsep.join(places))
        if not initdb:
            missing("Postgres is not installed, so the archive was tested on SQLite only")
        self.programs, self.folder, self.made = Path(initdb).resolve().parent, folder, 0
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._run("initdb", "-D", "data", "-U", "saw", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")

    def _run(self, program, *arguments, check=True):
        command = [self.programs / program, *arguments]
        return subprocess.run(command, cwd=self.folder, user=self.user, check=check, stdout=subprocess.DEVNULL)

    def start(self):
        # Away from UTC, so that a lost time zone shows.
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off -c timezone=Asia/Kolkata"
        if self._run("pg_ctl", "-D", "data", "status", check=False).returncode:
            self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        self._run("pg_ctl", "-D", "data", "-m", "fast", "-w", "stop")

    def new_database(self, encoding="UTF8"):
        self.start()
        self.made += 1
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "saw"]
        self._run("createdb", *address, "-E", encoding, "-T", "template0", f"saw{self.made}")
        return f"postgresql://saw:hunter2@127.0.0.1:{self.port}/saw{self.made}"


@contextmanager
def private_postgres():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.start()
            server.stop()


class HostHere:
    """Does in this process what the Ray worker does."""

    def __init__(self, config):
        self.config, self.engine, self.requests, self.thread = config, None, [], ThreadPoolExecutor(1)
        self.gate = threading.Event()  # a reply waits here after its first token
        self.gate.set()

    def ready(self, spec):
        self.engine = self.engine or spec.load(self.config, "cpu")

    def stream(self, request):
        from pain_cluster.running.streaming import streamed

        self.requests.append(request)
        for place, item in enumerate(streamed(self.engine, request, self.thread)):
            assert place != 1 or self.gate.wait(60)
            yield item


class Site:
    def __init__(self, address, hosts=None, said=None):
        self.address, self.hosts, self.said = address.rstrip("/"), hosts, said

    def get(self, path, status=200):
        try:
            response = urlopen(self.address + path, timeout=60)
        except HTTPError as error:
            response = error
        with response:
            body = response.read().decode()
            assert response.status == status, body
            return json.loads(body) if response.headers.get_content_type() == "application/json" else body

    @contextmanager
    def viewer(self, query="", patience=60):
        with urlopen(f"{self.address}/stream{query}", timeout=patience) as response:
            assert response.headers.get_content_type() == "text/event-stream"
            yield Viewer(response)


class Viewer:
    def __init__(self, lines):
        self.lines = lines

    def until(self, kind):
        """The events up to the next of that kind, which comes last."""
        events = []
        for line in self.lines:
            assert line == b"\n" or line.startswith((b"data: ", b":"))
            if line.startswith(b"data: "):
                events.append(json.loads(line[6:]))
                if events[-1]["type"] == kind:
                    return events
        raise AssertionError(f"the stream ended before a {kind}")


def text_of(events):
    return "".join(event["text"] for event in events if event["type"] == "token")


@contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def live_site(folder, *overrides):
    """What `jobs.serve` serves, with the reference engine in this process in place of a Ray worker."""
    from pain_cluster.saw.live.service import live_app

    places = [f"database=sqlite:///{folder}/saw.sqlite", f"spool={folder}/spool", f"cache={folder}/cache"]
    quick = ["engine=reference", "saw.pause=0", "saw.max_tokens=12"]
    configs = served_with([*TINY, *places, *quick, *overrides])
    hosts, said = {config.model.name: HostHere(config.engine) for config in configs}, []
    with live_app(configs, [], Here(), hosts.get, said.append) as app, serving(app) as address:
        yield Site(address, hosts, said)


def served_with(overrides):
    compose = partial(settings_for, "serve", ServeConfig)
    return with_models(compose(overrides), overrides, compose).each_model()
