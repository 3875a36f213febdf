"""The environment that keeps Ray and the libraries from contacting anyone."""

import atexit
import gc
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NO_REPORTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray can still send one report, to say that reports are off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # Under `uv run`, Ray would otherwise ship the working directory to every worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
WORKER_HOOK = "PAIN_CLUSTER_WORKER_HOOK"  # In a submitted job, it names the function that each worker runs first.
_REAL_HOME = "PAIN_CLUSTER_REAL_HOME"


@contextmanager
def private_home() -> Iterator[dict[str, str]]:
    """Gives the variables for starting Ray's processes on this machine alone.

    Ray asks the cloud metadata addresses where it is running, whatever the usage settings, unless it finds a
    cluster launcher's file in its home folder. So its processes get a home of their own that has one.
    """
    with tempfile.TemporaryDirectory(prefix="pain-cluster-") as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}\n")
        yield (
            NO_REPORTS
            | _token()
            | {
                "HOME": home,
                _REAL_HOME: str(Path.home()),
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
                # Idle threads spin for a moment only; the default makes them crawl beside any other busy process.
                "GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "10000"),
            }
        )


def _token() -> dict[str, str]:
    """The user's own token, where Ray keeps it, so that `ray get-auth-token` prints what the dashboard asks for."""
    if "RAY_AUTH_TOKEN" in os.environ or "RAY_AUTH_TOKEN_PATH" in os.environ:
        return {}
    path = Path.home() / ".ray" / "auth_token"
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(secrets.token_hex(32))
    return {"RAY_AUTH_TOKEN_PATH": str(path)}


def settle_in() -> None:
    """For our actors and tasks, before they import a library that looks for its caches and credentials."""
    os.environ.update(NO_REPORTS)
    if home := os.environ.get(_REAL_HOME):
        os.environ["HOME"] = home


def collect_less() -> None:
    """Torch and the libraries on it make millions of objects that stay, and each full collection searches them all."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)  # or Python spends two seconds freeing them as it ends


def use_threads(threads: int) -> None:
    """Ray would allow one for each CPU reserved. Torch takes seconds to import, so that is left to what needs it."""
    os.environ["OMP_NUM_THREADS"] = str(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
