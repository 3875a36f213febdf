"""The entry point of a submitted job, on the head: unpack, run the command, and pack its results for fetching.

Until the node's software has been checked, it imports only Ray and what Ray needs.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import ray

from actors.environment import WORKER_HOOK
from actors.ray_internals import HeadStore
from actors.submit.code import require_same_software
from pain_cluster.errors import Refusal

VERSION, CREDENTIALS, MODELS = "PAIN_CLUSTER_VERSION", "PAIN_CLUSTER_CREDENTIALS_AT", "PAIN_CLUSTER_MODELS_AT"
_KEEP_SECONDS = 600


def results_name(job: str) -> str:
    return f"pain-cluster/{job}.zip"


def prepare_worker() -> None:
    """Ray calls this in each of the job's workers, on any node, before it runs anything there."""
    require_same_software(os.environ[VERSION])
    os.environ.update(json.loads(_uploaded(HeadStore(), os.environ[CREDENTIALS])))


def _uploaded(store: HeadStore, address: str) -> bytes:
    if (content := store.get(address)) is None:
        raise Refusal("The job waited so long to start that Ray dropped its uploads. Submit it again.")
    return content


def _keep(store: HeadStore, address: str) -> None:
    """For workers that start later. If the job is killed outright, Ray drops the upload when the last hold ends."""
    while True:
        with suppress(ray.exceptions.RayError):
            store.keep(address, _KEEP_SECONDS)
        time.sleep(_KEEP_SECONDS / 10)


def _environment(store: HeadStore) -> dict[str, str]:
    """The command sets the hook, and not the job, so that a mismatch on the head is told in plain words."""
    credentials = json.loads(_uploaded(store, os.environ[CREDENTIALS]))
    return os.environ | credentials | {WORKER_HOOK: "actors.submit.host.prepare_worker", MODELS: str(Path.cwd())}


def _unpack(store: HeadStore, pieces: list[str], folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder) as archive:
        archive.writelines(_uploaded(store, piece) for piece in pieces)
        zipfile.ZipFile(archive).extractall(folder)


def _run(store: HeadStore, job: str, folder: Path) -> int:
    from actors.submit import certificates, results
    from actors.submit.upload import ReceivedUpload

    upload = ReceivedUpload(folder)
    places = list(upload.outputs.values())
    results.take_in(folder / "results", upload.mirror, places, upload.caches)
    before = results.stamps(places)
    upload.cwd.mkdir(parents=True, exist_ok=True)

    # Ray stops a job by signalling all its processes. The command saves what it has, and this one packs that.
    signal.signal(signal.SIGINT, lambda *_: None)
    command = [sys.executable, "-P", "-m", f"jobs.{upload.contents['command']}", f"--upload={folder}"]
    environment = _environment(store) | certificates.trusted(folder)
    status = subprocess.run(command, cwd=upload.cwd, env=environment).returncode

    archive = store.log_folder() / results_name(job)
    for earlier in archive.parent.glob(f"{job.rpartition('-')[0]}-*.zip"):
        earlier.unlink()
    vectors = results.files_under(cache / "vectors" for cache in upload.caches)
    results.pack({*results.written_since(before, places), *vectors}, upload.mirror, archive)
    return status if status >= 0 else 128 - status


def main(job: str, *pieces: str) -> int:
    store = HeadStore(os.environ["RAY_ADDRESS"])
    threading.Thread(target=_keep, args=(store, os.environ[CREDENTIALS]), daemon=True).start()
    try:
        require_same_software(os.environ[VERSION])
        with tempfile.TemporaryDirectory(prefix="pain-cluster-") as folder:
            _unpack(store, list(pieces), Path(folder))
            return _run(store, job, Path(folder))
    except (Refusal, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    finally:
        store.delete(os.environ[CREDENTIALS])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
