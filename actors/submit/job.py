"""Hands a command to a cluster through the Ray Jobs API, follows it, and fetches its results."""

import itertools
import json
import os
import shlex
import sys
import tempfile
import time
import uuid
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ray.job_submission import JobStatus

from actors.environment import NO_REPORTS
from actors.submit import code, credentials, host
from actors.submit.client import Jobs, Unreachable
from actors.submit.results import take_in
from actors.submit.upload import JobUpload, ReceivedUpload
from pain_cluster.errors import Refusal, refusing, require
from pain_cluster.files import write_bytes
from pain_cluster.models.unpacking import node_cache

_POLL_SECONDS, _AGAIN = 1, "The same command tries again."
# `ray job stop` is then a Ctrl-C, with time to save and pack what has finished.
_STOPPING = {"RAY_JOB_STOP_SIGNAL": "SIGINT", "RAY_JOB_STOP_WAIT_TIME_S": "180"}
_say = partial(print, flush=True)


def submit(command: str, points: Sequence[Any]) -> int:
    """Gives the job's exit status."""
    cluster = points[0].cluster
    jobs = Jobs(cluster.address)
    require(
        not jobs.open_to_anyone or not cluster.credentials,
        f"{jobs.address} answers without a token, so anyone who can reach it could take your credentials. "
        "Start it with RAY_AUTH_MODE=token, or send none with cluster.credentials=false.",
    )
    upload = JobUpload(command, points, _say)
    prefix = f"pain-cluster-{command}-{upload.key()}-"
    latest = jobs.latest(prefix)
    if latest and not latest.status.is_terminal():
        _say(f"Job {(job := latest.submission_id)} is running this command already. Following it.")
    elif latest and latest.status == JobStatus.SUCCEEDED and _unfetched(latest.submission_id).exists():
        _say(f"Job {(job := latest.submission_id)} has finished this command.")
    else:
        _start(jobs, job := prefix + uuid.uuid4().hex[:6], upload, cluster)
        _say(f"Submitted job {job}. It carries on if this command ends; the same command follows it again.")

    try:
        record = _follow(jobs, job, cluster.wait_seconds)
    except KeyboardInterrupt:
        _say(
            "\nThe job carries on. The same command follows it again and fetches its results.\n"
            f"To stop it, saving what has finished: ray job stop --address {jobs.address} {job}"
        )
        return 130
    return _finish(jobs, record, upload)


def received(folder: str) -> list[Any]:
    """The settings of the command that a submitted job runs."""
    return ReceivedUpload(Path(folder)).settings(Path(os.environ[host.MODELS]))


def _unfetched(job: str) -> Path:
    return node_cache() / "unfetched" / job


def _start(jobs: Jobs, job: str, upload: JobUpload, cluster: Any) -> None:
    secrets = credentials.gather(cluster.credentials, upload.stored)
    # Each node unpacks the model folders afresh. One that shares Ray's folder with the head would do so just as the
    # command reads them, so nodes wait for their first task, unless there is a long installation to begin.
    setup = {"setup_timeout_seconds": int(cluster.load_seconds), "eager_install": cluster.install == "all"}
    environment: dict[str, Any] = {"config": setup}
    with tempfile.TemporaryDirectory(prefix="pain-cluster-") as scratch:
        archive, models = Path(scratch, "upload.zip"), Path(scratch, "models")
        upload.write(archive, models)
        _say(f"Sending {archive.stat().st_size / 1e6:,.1f} MB of settings and files to {jobs.address}...")
        pieces = jobs.upload_in_pieces(archive)
        version, project = code.archive()
        if cluster.install != "none":
            environment["py_modules"] = [jobs.upload(project)]
        if cluster.install == "all":
            environment["pip"] = list(map(str, code.requirements()))
        if upload.models:
            environment["working_dir"] = str(models)
        # The padding is for a failed upload, whose first bytes Ray quotes.
        held_at = jobs.upload(b" " * 64 + json.dumps(secrets).encode(), name=uuid.uuid4().hex)
        variables = {host.VERSION: version, host.CREDENTIALS: held_at}
        environment["env_vars"] = NO_REPORTS | _STOPPING | variables
        write_bytes(_unfetched(job), b"")
        jobs.submit(job, shlex.join(["exec", "python", "-P", "-m", "actors.submit.host", job, *pieces]), environment)


def _follow(jobs: Jobs, job: str, wait_seconds: float) -> Any:
    shown, failures, polls = 0, 0, itertools.count()
    while True:
        try:
            record, log = jobs.state(job)
            if record.status == JobStatus.PENDING and next(polls) % 30 == 0:
                jobs.keep_uploads()
            failures = 0
        except Unreachable as error:
            failures += 1
            if failures * _POLL_SECONDS > wait_seconds:
                raise Refusal(f"{error} Job {job} may well be running: the same command follows it again.") from error
            if failures == 1:
                _say(f"{error} Trying again; the job doesn't depend on this.")
        else:
            # Ray's own opening lines tell the user nothing, unless the job got no further.
            _, started, printed = log.partition(f"Running entrypoint for job {job}: ")
            printed = printed.partition("\n")[2]
            sys.stdout.write(printed[shown:])
            sys.stdout.flush()
            shown = max(shown, len(printed))
            if record.status.is_terminal():
                require(started, f"Job {job} didn't start: {record.message}")
                missing = "No module named 'actors'" in printed or "No module named actors" in printed
                require(not missing, "The head doesn't have this version of pain-cluster. Use cluster.install=project.")
                return record
        time.sleep(_POLL_SECONDS)


def _finish(jobs: Jobs, record: Any, upload: JobUpload) -> int:
    job, succeeded = record.submission_id, record.status == JobStatus.SUCCEEDED
    try:
        written = _fetch(jobs, record, upload)
    except Refusal as refusal:
        if succeeded:
            if not isinstance(refusal, Unreachable):
                _unfetched(job).unlink(missing_ok=True)  # so that the same command packs them afresh
            raise
        written = []
        _say(f"Nothing was fetched. {refusal}")
    for path in written:
        if not any(map(path.is_relative_to, upload.caches)) or path.suffix == ".log":
            _say(f"Fetched {path}")
    with suppress(FileNotFoundError):
        _unfetched(job).unlink()
    if succeeded:
        return 0
    if record.status == JobStatus.STOPPED:
        _say(f"Job {job} was stopped. The same command resumes it.")
        return 130
    if record.driver_exit_code is None:
        _say(f"Job {job} failed: {record.message}")
    return record.driver_exit_code or 1


def _fetch(jobs: Jobs, record: Any, upload: JobUpload) -> list[Path]:
    with tempfile.TemporaryDirectory(prefix="pain-cluster-") as scratch:
        archive, arrived = Path(scratch, "results.zip"), Path(scratch, "results")
        with refusing("Can't fetch the results", OSError, zipfile.BadZipFile, advice=_AGAIN, kind=Unreachable):
            jobs.download(record.driver_node_id, host.results_name(record.submission_id), archive)
            with zipfile.ZipFile(archive) as packed:
                packed.extractall(arrived)
        return take_in(arrived, Path("/"), list(upload.outputs.values()), upload.caches)
