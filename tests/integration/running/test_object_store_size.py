"""The size of the embedded Ray's object store, on machines of several kinds."""

from unittest import mock

import pytest
import ray
from ray._private import services, utils

from actors.cluster import Cluster
from pain_cluster.errors import Refusal
from pain_cluster.running.settings import ClusterConfig

GB = 10**9
CHECKPOINT = 5 * GB  # of a 70B model, with its optimizer's state


def store_on(monkeypatch, tmp_path, memory, shared):
    """Its folder and size, as Ray settles them from what we ask for."""
    monkeypatch.setattr(utils, "estimate_available_memory", lambda: memory)
    monkeypatch.setattr(ray._common.utils, "get_system_memory", lambda: memory)
    monkeypatch.setattr(utils, "get_shared_memory_bytes", lambda: shared)
    with (
        mock.patch.object(ray, "init", side_effect=OSError) as start,
        Cluster(ClusterConfig()) as cluster,
        pytest.raises(Refusal),
    ):
        cluster._gpus_here = 8
        cluster.connect()
    folder, _, size = services.determine_plasma_store_config(start.call_args.kwargs["object_store_memory"], tmp_path)
    return folder, size


def test_a_large_machine_holds_three_checkpoints_in_memory(monkeypatch, tmp_path):
    folder, size = store_on(monkeypatch, tmp_path, 2000 * GB, 1000 * GB)
    assert folder == "/dev/shm"
    assert size > 3 * CHECKPOINT


@pytest.mark.parametrize(("memory", "shared"), [(2000 * GB, 16 * GB), (2000 * GB, 3 * GB), (8 * GB, 1000 * GB)])
def test_half_of_the_memory_and_of_shm_is_left(monkeypatch, tmp_path, memory, shared):
    assert store_on(monkeypatch, tmp_path, memory, shared) == ("/dev/shm", min(memory, shared) // 2)


def test_with_dockers_default_shm_the_store_is_on_disk(monkeypatch, tmp_path):
    assert store_on(monkeypatch, tmp_path, 2000 * GB, 64 << 20)[0] == tmp_path
