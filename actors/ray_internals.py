"""Every use of Ray's private names. Each stands in for something that Ray's public interface lacks.

`tests/integration/cluster/test_ray_internals.py` fails if a new release of Ray changes one.
"""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import node, ray_constants, services, state, utils, worker
from ray.core.generated.gcs_pb2 import PlacementGroupTableData
from ray.util.placement_group import PlacementGroup


def set_process_title(title: str) -> None:
    worker._changeproctitle = lambda *_: nullcontext()  # Otherwise the end of each call would reset it.
    ray._raylet.setproctitle(title)


def raylet_socket() -> str:
    return worker.global_worker.node.raylet_socket_name


def on_loopback() -> AbstractContextManager[object]:
    """Ray read the variable that decides this when it was imported."""
    return mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


SERVICES = ("start_log_monitor", "start_monitor", "start_api_server")


@contextmanager
def without_services() -> Iterator[None]:
    """Within it `ray.init` leaves out what `start_services` starts. It has no option that doesn't wait for them."""
    skipped: dict[str, Any] = dict.fromkeys(SERVICES, lambda *_, **__: None)
    with mock.patch.multiple(node.Node, **skipped), _dashboard_is_installed():
        yield


def start_services(environment: dict[str, str], started: Callable[["subprocess.Popen[bytes]"], None]) -> str | None:
    """Gives the dashboard's address once it answers. `started` gets each process as soon as there is one."""
    head, start = worker.global_worker.node, services.start_ray_process

    def start_process(*arguments: Any, **options: Any) -> Any:
        made = start(*arguments, **options | {"env_updates": (options.get("env_updates") or {}) | environment})
        started(made.process)
        return made

    with mock.patch.object(services, "start_ray_process", start_process), _dashboard_is_installed():
        head.start_log_monitor()
        head.start_monitor()
        head.start_api_server(include_dashboard=True, raise_on_failure=True)
    return head.webui_url


def _dashboard_is_installed() -> AbstractContextManager[object]:
    """We depend on `ray[default]`, and Ray would import all of its libraries to find that out."""
    return mock.patch.object(utils, "get_dashboard_dependency_error", lambda: None)


def metrics_options(port: int | None) -> dict[str, Any]:
    return {"_metrics_export_port": port}


def room_for_objects() -> int:
    """The bytes that are free both in memory and in /dev/shm, as Ray counts them."""
    return min(utils.estimate_available_memory(), utils.get_shared_memory_bytes())


def jobs_client(address: str, timeout: float) -> Any:
    """Ray's client, with a time limit, and with its authenticated `request` for the routes that it doesn't wrap."""
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        def request(self, *arguments: Any, **options: Any) -> Any:
            return super()._do_request(*arguments, **({"timeout": timeout} | options))

        _do_request = request

    with mock.patch.dict(os.environ, RAY_API_SERVER_ADDRESS=address):  # Otherwise RAY_ADDRESS would win.
        return Client(address)


def data_parallel_trainer(function: Callable[[], None], **options: Any) -> Any:
    """Ray Train's trainer, less three actors that we don't need.

    They ask an autoscaler for nodes, clean up after the controller, and hand out Ray Data's shards. The first two are
    detached, so they would outlive a submitted job, with its credentials.
    """
    from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
    from ray.train.v2._internal.execution.scaling_policy import FixedScalingPolicy
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    class NoRequests(FixedScalingPolicy):
        _send_resource_request = _maybe_send_resource_request = _cancel_resource_request = lambda _: None

    class BareTrainer(DataParallelTrainer):
        def _initialize_and_run_controller(self, **arguments: Any) -> Any:
            unwanted = DatasetsCallback, PlacementGroupCleanerCallback
            arguments["callbacks"] = [each for each in arguments["callbacks"] if not isinstance(each, unwanted)]
            arguments["scaling_policy"] = NoRequests(self.scaling_config)
            return super()._initialize_and_run_controller(**arguments)

    return BareTrainer(function, **options)


def remove_placement_groups(mark: str) -> None:
    """Those with `mark` in a label selector. A group outlives the actor that made it, until the job ends."""
    for record in state.state._connect_and_get_accessor().get_placement_group_table():
        group = PlacementGroupTableData.FromString(record)
        if any(mark in str(bundle.label_selector) for bundle in group.bundles):
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))


class HeadStore:
    """The uploads that the head holds in memory. A `runtime_env` would put them on every node's disk."""

    def __init__(self, address: str | None = None) -> None:
        """With no address, it uses the connection that a worker has."""
        self._client = ray._raylet.GcsClient(address=address) if address else worker.global_worker.gcs_client

    def get(self, upload: str) -> bytes | None:
        return self._client.internal_kv_get(upload.encode(), None)

    def keep(self, upload: str, seconds: int) -> None:
        self._client.pin_runtime_env_uri(upload, seconds)

    def delete(self, upload: str) -> None:
        self._client.internal_kv_del(upload.encode(), False, None)

    def log_folder(self) -> Path:
        head = next(node for node in self._client.get_all_node_info().values() if node.is_head_node)
        return Path(head.session_dir, "logs")
