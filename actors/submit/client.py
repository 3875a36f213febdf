"""The Ray Jobs API, as far as a submission needs it, with failures as refusals."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from ray.exceptions import AuthenticationError

from actors.ray_internals import jobs_client
from pain_cluster.errors import Refusal, require
from pain_cluster.files import content_hash

_PIECE_BYTES = 64 << 20  # the dashboard takes 100 MiB at a time
_TIMEOUT_SECONDS = 120


class Unreachable(Refusal):
    """The connection failed, which says nothing of the job."""


class Jobs:
    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self.uploads: list[str] = []
        for name in ("ray", "ray.dashboard.modules.dashboard_sdk", "ray.dashboard.modules.job.sdk"):
            logging.getLogger(name).setLevel(logging.WARNING)
        with self.refusing():
            self.open_to_anyone = requests.get(f"{self.address}/api/jobs/", timeout=_TIMEOUT_SECONDS).ok
            # With no time limit, a connection that died while a laptop slept would hang for ever.
            self.client = jobs_client(self.address, _TIMEOUT_SECONDS)

    @contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise Refusal(
                f"The cluster at {self.address} didn't accept this machine's Ray token. Put the cluster's token in "
                "RAY_AUTH_TOKEN, or its file in RAY_AUTH_TOKEN_PATH. If its authentication is off, turn that on."
            ) from error
        except (requests.RequestException, ConnectionError) as error:
            raise Unreachable(
                f"Can't reach a Ray dashboard at {self.address} ({type(error).__name__}). Is the tunnel to it open?"
            ) from error
        except RuntimeError as error:
            cause = str(error).strip(". \n").splitlines()[-1]
            raise Unreachable(f"The cluster at {self.address} failed a request: {cause}") from error

    def upload(self, content: bytes, name: str | None = None) -> str:
        """Gives its address in the cluster. Ray forgets it ten minutes after `keep_uploads` was last called."""
        name = f"pain-cluster-{name or content_hash(content)[:32]}.zip"
        self.keep_uploads()
        with self.refusing():
            if self._package("GET", name).status_code == HTTPStatus.NOT_FOUND:
                self._package("PUT", name, data=content).raise_for_status()
        self.uploads.append(name)
        return f"gcs://{name}"

    def upload_in_pieces(self, file: Path) -> list[str]:
        with file.open("rb") as stream:
            return [self.upload(piece) for piece in iter(lambda: stream.read(_PIECE_BYTES), b"")]

    def keep_uploads(self) -> None:
        with self.refusing():
            for name in self.uploads:
                self._package("GET", name)

    def _package(self, method: str, name: str, **options: Any) -> requests.Response:
        return self.client.request(method, f"/api/packages/gcs/{name}", **options)

    def latest(self, prefix: str) -> Any:
        with self.refusing():
            jobs = [job for job in self.client.list_jobs() if (job.submission_id or "").startswith(prefix)]
        return max(jobs, key=lambda job: (not job.status.is_terminal(), job.start_time), default=None)

    def submit(self, job: str, entrypoint: str, environment: dict[str, Any]) -> None:
        with self.refusing():
            self.client.submit_job(submission_id=job, entrypoint=entrypoint, runtime_env=environment)

    def state(self, job: str) -> tuple[Any, str]:
        """The job's record, and its log as of then or later."""
        with self.refusing():
            return self.client.get_job_info(job), self.client.get_job_logs(job)

    def download(self, node: str, name: str, file: Path) -> None:
        """A file in a node's log folder: the one place from which the dashboard serves files."""
        query = {"node_id": node, "filename": name, "lines": -1, "timeout": 24 * 3600}
        with self.refusing(), self.client.request("GET", "/api/v0/logs/file", params=query, stream=True) as reply:
            require(reply.ok, f"The job left no results to fetch ({reply.reason}). The same command resumes it.")
            with file.open("wb") as stream:
                stream.writelines(reply.iter_content(1 << 20))
