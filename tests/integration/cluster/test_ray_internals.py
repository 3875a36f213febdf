"""Each of Ray's private names that we use is still there, and still read where it matters.

What they do on a live cluster is tested with the jobs, the watchdog and the metrics that rely on them.
"""

import inspect
from pathlib import Path

import ray
from ray._private import node, ray_constants, services, utils, worker
from ray.core.generated.gcs_pb2 import GcsNodeInfo
from ray.dashboard.modules.dashboard_sdk import SubmissionClient
from ray.dashboard.modules.job.job_head import JobHead
from ray.dashboard.modules.state.state_head import StateHead
from ray.dashboard.utils import get_address_for_submission_client

from actors import ray_internals
from actors.training_supervisor import RAY_TRAIN


def test_the_switches_are_still_read():
    """Setting one that Ray had renamed would raise nothing."""
    assert hasattr(ray_constants, "ENABLE_RAY_CLUSTER") and "ENABLE_RAY_CLUSTER" in inspect.getsource(services)
    assert all(option in inspect.getsource(ray.init) for option in ray_internals.metrics_options(1))
    assert "RAY_API_SERVER_ADDRESS" in inspect.getsource(get_address_for_submission_client)
    assert callable(worker._changeproctitle) and callable(ray._raylet.setproctitle)


def test_the_services_that_start_late_are_still_started_by_these_names():
    assert all(f"self.{name}(" in inspect.getsource(node.Node) for name in ray_internals.SERVICES)
    for start in (services.start_log_monitor, services.start_monitor, services.start_api_server):
        assert "start_ray_process(" in inspect.getsource(start)
    assert "env_updates" in inspect.signature(services.start_ray_process).parameters
    assert "get_dashboard_dependency_error()" in inspect.getsource(services.start_api_server)


def test_a_worker_still_knows_its_node():
    assert isinstance(node.Node.raylet_socket_name, property) and hasattr(worker.global_worker, "node")
    assert "gcs_client" in inspect.getsource(worker.connect)
    assert 0 < ray_internals.room_for_objects() <= utils.get_shared_memory_bytes()


def test_ray_train_still_reads_our_switches_and_calls_what_we_replace():
    source = "".join(file.read_text() for file in Path(ray.__file__).with_name("train").rglob("*.py"))
    assert all(f'"{name}"' in source for name in RAY_TRAIN)
    requests = [f"_{verb}_resource_request" for verb in ("send", "maybe_send", "cancel")]
    assert all(f"self.{name}(" in source for name in ["_initialize_and_run_controller", *requests])


def test_the_head_still_keeps_uploads():
    methods = ("internal_kv_get", "internal_kv_del", "pin_runtime_env_uri", "get_all_node_info")
    assert all(hasattr(ray._raylet.InnerGcsClient, method) for method in methods)
    assert {"is_head_node", "session_dir"} <= set(GcsNodeInfo.DESCRIPTOR.fields_by_name)


def test_the_dashboard_still_has_the_routes_that_its_client_does_not_wrap():
    assert {"method", "endpoint", "data", "kwargs"} <= set(inspect.signature(SubmissionClient._do_request).parameters)
    assert "/api/packages/{protocol}/{package_name}" in inspect.getsource(JobHead)
    assert "/api/v0/logs/{media_type}" in inspect.getsource(StateHead)
