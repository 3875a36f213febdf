"""A real Ray cluster of several nodes on this machine's loopback, with token authentication on."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
from ray._private import ray_constants
from ray._private.authentication_test_utils import reset_auth_token_state

from actors.environment import private_home

# A dead node refuses each check at once, so the long timeout only spares a live node on a busy machine.
_HEALTH = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_failure_threshold": "4",
    "RAY_health_check_timeout_ms": "20000",
}

# Ray has one switch for allowing more nodes and for swapping 127.0.0.1 for the machine's outward address.
_RAY = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
main()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Node:
    def __init__(self, arguments, env, log):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _RAY, "start", "--block", *arguments],
                env=env,
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def wait(self):
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in self.log.read_text():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.1)

    def processes(self):
        if self.process.poll() is not None:
            return []
        top = psutil.Process(self.process.pid)
        return [top, *top.children(recursive=True)]

    def kill(self):
        """As if the machine had vanished."""
        processes = self.processes()
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        for process in processes:  # Ray gives its workers groups of their own
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class RayNodes(ExitStack):
    """`with RayNodes() as nodes:` starts the head. `env` is for a command that joins the cluster or submits to it."""

    def __init__(self, cpus=0, dashboard=False, env=None):
        """`env` holds more variables for the nodes. Without the `dashboard`, they gather no metrics and no logs."""
        super().__init__()
        self.cpus, self.with_dashboard, self.more_env = cpus, dashboard, env or {}
        self.nodes = []

    def __enter__(self):
        try:
            self._start_head()
        except BaseException:
            self.close()
            raise
        return self

    def _start_head(self):
        # Short, since Ray's sockets go in it.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)))
        self.token = secrets.token_hex(32)
        (self.folder / "token").write_text(self.token)
        authentication = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(self.folder / "token")}
        with mock.patch.dict(os.environ, authentication):
            os.environ.pop("RAY_AUTH_TOKEN", None)
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # an engine in this process empties it, and Ray obeys it
            private = os.environ | self.enter_context(private_home())
        self.env = private | {"HOME": str(Path.home())}
        # As in an activated environment, since a submitted job starts with `python`.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.node_env = private | _HEALTH | {"PATH": path, "PYTHONUNBUFFERED": "1"} | self.more_env
        self.node_env["RAY_enable_metrics_collection"] = str(int(self.with_dashboard))

        port, dashboard_port, self.metrics_port = free_port(), free_port(), free_port()
        self.address = f"127.0.0.1:{port}"
        self.dashboard = f"http://127.0.0.1:{dashboard_port}" if self.with_dashboard else None
        self.head = self._start(
            self.cpus,
            "--head",
            f"--port={port}",
            f"--temp-dir={self.folder}",
            f"--include-dashboard={self.with_dashboard}",
            "--dashboard-host=127.0.0.1",
            f"--dashboard-port={dashboard_port}",
            f"--metrics-export-port={self.metrics_port}",
            f"--ray-client-server-port={free_port()}",
            "--no-monitor",
            "--disable-usage-stats",
        )

    @contextmanager
    def joinable(self):
        """By this process, in which Ray has already read its settings and may have cached another token."""
        try:
            with (
                mock.patch.dict(os.environ, self.env, clear=True),
                mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            ):
                reset_auth_token_state()
                yield
        finally:
            reset_auth_token_state()

    def add(self, cpus=1, gpus=0, env=None):
        """Returns once the node has joined. Its `gpus` exist only in Ray's books."""
        return self._start(cpus, f"--address={self.address}", gpus=gpus, env=env)

    def _start(self, cpus, *arguments, gpus=0, env=None):
        common = [
            f"--num-cpus={cpus}",
            f"--num-gpus={gpus}",
            "--node-ip-address=127.0.0.1",
            f"--object-store-memory={200 << 20}",
            f"--dashboard-agent-listen-port={free_port()}",
            "--min-worker-port=0",
            "--max-worker-port=0",
            f"--include-log-monitor={self.with_dashboard}",
        ]
        node = Node([*arguments, *common], self.node_env | (env or {}), self.folder / f"node-{len(self.nodes)}.log")
        self.nodes.append(node)
        self.callback(node.kill)
        node.wait()
        return node
