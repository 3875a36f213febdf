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
from typing import Any

import ray

from actors.submit.code import require_same_software
from pain_cluster.errors import Refusal, require

VERSION, CREDENTIALS, MODELS = "PAIN_CLUSTER_VERSION", "PAIN_CLUSTER_CREDENTIALS_AT", "PAIN_CLUSTER_MODELS_AT"
_KEEP_SECONDS = 600


def results_name(job: str) -> str:
    return f"pain-cluster/{job}.zip"


def prepare_worker() -> None:
    """Ray calls this in each of the job's workers, on any node, before it runs anything there."""
    require_same_software(os.environ[VERSION])
    os.environ.update(json.loads(_uploaded(ray._private.worker.global_worker.gcs_client, os.environ[CREDENTIALS])))


def _uploaded(store: Any, address: str) -> bytes:
    content = store.internal_kv_get(address.encode(), None)
    require(content is not None, "The job waited so long to start that Ray dropped its uploads. Submit it again.")
    return content


def _keep(store: Any, address: str) -> None:
    """For workers that start later. If the job is killed outright, Ray drops the upload when the last hold ends."""
    while True:
        with suppress(ray.exceptions.RayError):
            store.pin_runtime_env_uri(address, _KEEP_SECONDS)
        time.sleep(_KEEP_SECONDS / 10)


def _environment(store: Any) -> dict[str, str]:
    """For the command. The hook is added only now, so that a mismatch on the head is told in plain words."""
    job = json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])
    job["runtime_env"]["worker_process_setup_hook"] = "actors.submit.host.prepare_worker"
    credentials = json.loads(_uploaded(store, os.environ[CREDENTIALS]))
    return os.environ | credentials | {"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(job), MODELS: str(Path.cwd())}


def _unpack(store: Any, pieces: list[str], folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder) as parcel:
        parcel.writelines(_uploaded(store, piece) for piece in pieces)
        zipfile.ZipFile(parcel).extractall(folder)


def _run(store: Any, job: str, folder: Path) -> int:
    from actors.submit import certificates, results
    from actors.submit.upload import ReceivedUpload

    delivery = ReceivedUpload(folder)
    places = list(delivery.outputs.values())
    results.take_in(folder / "results", delivery.mirror, places, delivery.caches)
    before = results.stamps(places)
    delivery.cwd.mkdir(parents=True, exist_ok=True)

    # Ray stops a job by signalling all its processes. The command saves what it has, and this one packs that.
    signal.signal(signal.SIGINT, lambda *_: None)
    command = [sys.executable, "-P", "-m", f"jobs.{delivery.contents['command']}", f"--delivery={folder}"]
    environment = _environment(store) | certificates.trusted(folder)
    status = subprocess.run(command, cwd=delivery.cwd, env=environment).returncode

    head = next(node for node in store.get_all_node_info().values() if node.is_head_node)
    archive = Path(head.session_dir, "logs", results_name(job))
    for earlier in archive.parent.glob(f"{job.rpartition('-')[0]}-*.zip"):
        earlier.unlink()
    vectors = results.files_under(cache / "vectors" for cache in delivery.caches)
    results.pack({*results.written_since(before, places), *vectors}, delivery.mirror, archive)
    return status if status >= 0 else 128 - status


def main(job: str, *pieces: str) -> int:
    store = ray._raylet.GcsClient(address=os.environ["RAY_ADDRESS"])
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
        store.internal_kv_del(os.environ[CREDENTIALS].encode(), False, None)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
