"""What a node lacks must be named, with its remedy, before the node downloads any weights."""

import errno
import fcntl
import inspect
import os
import re
import shutil
import socket
import subprocess
import sysconfig
from types import SimpleNamespace
from unittest import mock

import pytest
import ray
from changing_hub import changing_hub, files_of
from huggingface_hub import constants
from ray_nodes import RayNodes
from support import KIT, case_overrides, prepared

from actors.cluster import Cluster
from actors.engine_host import EngineHost
from actors.preflight import CheckedCluster
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.models.config import ModelConfig
from pain_cluster.models.source import ModelSource
from pain_cluster.running import gpu_software
from pain_cluster.running.compile_cache import own_compile_cache
from pain_cluster.running.device import Load
from pain_cluster.running.disk import Weights, disk_fault
from pain_cluster.running.gpu_software import compiler_fault, driver_fault, kernel_fault
from pain_cluster.running.hardware import GIB, Hardware, hardware_here
from pain_cluster.running.preflight import Needs, shared_memory_fault
from pain_cluster.running.settings import ClusterConfig
from pain_cluster.running.weights_download import fetch_weights, has_weights

MIB = 2**20
WEIGHTS = "model.safetensors"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with changing_hub(monkeypatch, tmp_path) as hub:
        hub.commit(files_of("qwen2"))
        yield hub


def with_free(size):
    return mock.patch.object(shutil, "disk_usage", lambda _: SimpleNamespace(free=size))


def driver_for(version, folder):
    """A library that reports its version as NVIDIA's does."""
    folder.mkdir()
    source = f"int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}"
    subprocess.run(["cc", "-x", "c", "-", "-shared", "-o", folder / "libcuda.so.1"], input=source.encode(), check=True)
    return folder / "libcuda.so.1"


def test_a_driver_that_is_missing_or_old_is_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_software, "DRIVER", str(tmp_path / "none"))
    assert "--gpus all" in driver_fault()
    monkeypatch.setattr(gpu_software, "DRIVER", str(driver_for(13000, tmp_path / "new")))
    assert driver_fault() is None
    monkeypatch.setattr(gpu_software, "DRIVER", str(driver_for(12080, tmp_path / "old")))
    too_old = r"too old: it is for CUDA 12\.8\. Install a driver for CUDA 13"
    large = Load(ModelConfig(path="lab/large"), EngineConfig())
    large.shape = SimpleNamespace(parameters=7e9)
    with pytest.raises(Refusal, match=too_old):
        large.require_runnable(ClusterConfig(), "cpu")
    with (
        mock.patch("torch.cuda.get_device_properties", side_effect=RuntimeError),
        pytest.raises(NodeFault, match=too_old),
    ):
        hardware_here("cuda")


def test_the_compiler_and_the_headers_that_triton_builds_with(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    assert re.search(r"Python\.h, which is not in .*python3\.\d+-dev", compiler_fault())
    (tmp_path / "Python.h").write_text("#include <no_such_header.h>\n")
    assert "no_such_header.h" in compiler_fault()
    (tmp_path / "Python.h").write_text("#include <stdlib.h>\n")
    assert compiler_fault() is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "there is none. Install gcc" in compiler_fault()
    monkeypatch.setenv("CC", "icc")
    assert "CC=icc is not a program" in compiler_fault()


def test_the_kernel_runs_in_tritons_interpreter_and_its_failure_is_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert kernel_fault(tmp_path, "cpu") is None
    monkeypatch.setattr(gpu_software, "_KERNEL", tmp_path / "failing.py")
    (tmp_path / "failing.py").write_text("assert False, 'libcuda.so cannot found!\\nPlease run ldconfig'")
    assert re.search(r"AssertionError: libcuda\.so cannot found.*TRITON_LIBCUDA_PATH", kernel_fault(tmp_path))


def test_the_kernel_compiles_for_a_b200(tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    from pain_cluster.running.triton_kernel import store_one

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    source = triton.compiler.ASTSource(store_one, {"number": "*i32"})
    assert "st.global" in triton.compile(source, target=GPUTarget("cuda", 100, 32)).asm["ptx"]


def test_shared_memory_is_refused_where_vllm_would_refuse_it():
    from vllm.distributed.device_communicators.shm_broadcast import MessageQueue, ShmRingBuffer

    defaults = inspect.signature(MessageQueue).parameters
    ring = ShmRingBuffer(1, defaults["max_chunk_bytes"].default, defaults["max_chunks"].default).total_bytes_of_buffer
    with with_free(ring - 1):
        assert "--shm-size" in shared_memory_fault(2)
        assert shared_memory_fault(1) is None
    with with_free(ring + MIB):
        assert shared_memory_fault(2) is None


def test_the_disk_must_hold_only_what_is_still_to_fetch(hub, tmp_path):
    source, size = ModelSource.find("lab/tiny"), len(files_of("qwen2")[WEIGHTS])
    with with_free(size - 1):
        assert "set HF_HUB_CACHE" in disk_fault([Weights(source)])
        # As if another worker, or a node that shares the cache, were half-way through it.
        partial = source.small_files().parents[1] / "blobs" / "a.b.incomplete"
        partial.write_bytes(os.urandom(size // 2))
        assert disk_fault([Weights(source)]) is None
        os.utime(partial, (0, 0))
        assert "set HF_HUB_CACHE" in disk_fault([Weights(source)])
    with with_free(size):
        assert disk_fault([Weights(source), Weights(source)]) is None
        assert disk_fault([Weights(source), Weights(ModelSource.find("lab/other"))])
        assert disk_fault([Weights(source, merged_bytes=1)])
    assert not hub.downloads(WEIGHTS)
    source.weights()
    hub.commit(files_of("qwen2") | {"README.md": b"News."})
    with with_free(0):
        assert disk_fault([Weights(source), Weights(ModelSource.find("lab/tiny"))]) is None


def test_a_download_counts_the_bytes_that_arrive_and_not_those_that_an_earlier_one_left(hub):
    source, size = ModelSource.find("lab/tiny"), len(files_of("qwen2")[WEIGHTS])
    blobs = source.small_files().parents[1] / "blobs"
    (blobs / "a.left.incomplete").write_bytes(os.urandom(5000))
    hub.sends_weights.clear()
    try:
        download = fetch_weights(source)
        assert next(download) == (0, size) and not has_weights(source)
        (blobs / "a.growing.incomplete").write_bytes(os.urandom(3000))
        assert next(download) == (3000, size)
    finally:
        hub.sends_weights.set()
    assert list(download)[-1] == (size, size)
    assert has_weights(source) and not list(fetch_weights(source))


def test_weights_that_cannot_be_fetched_must_be_there(hub, tmp_path, monkeypatch):
    assert str(tmp_path / "model") in disk_fault([Weights(ModelSource(str(tmp_path / "model"), "", is_folder=True))])
    partly, wholly = ModelSource.find("lab/partly"), ModelSource.find("lab/wholly")
    wholly.weights()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with with_free(0):
        assert "jobs.fetch" in disk_fault([Weights(partly)])
        assert disk_fault([Weights(wholly)]) is None


def test_a_merged_copy_needs_room_until_it_is_made(hub, tmp_path):
    _, model, _ = prepared([*case_overrides("qwen2"), "model.merge_adapter=true"], tmp_path)
    spec = model.bare_spec()
    (weights,) = Needs.of(spec, EngineConfig(), "cpu").weights
    with with_free(1000):
        assert "set XDG_CACHE_HOME" in disk_fault([weights])
        spec.unpack("cpu")
        assert disk_fault([weights]) is None
        assert disk_fault([Weights(weights.source, weights.merged_bytes)]) is None
        assert disk_fault([weights._replace(merged_name="another")])


def test_a_worker_checks_its_own_node_before_it_downloads(hub, tmp_path):
    _, model, _ = prepared([*case_overrides("qwen2"), "model.path=lab/tiny"], tmp_path)
    hub.sizes[WEIGHTS] = 2**60
    with mock.patch.dict(os.environ), mock.patch("actors.engine_host.describe"), pytest.raises(NodeFault) as fault:
        EngineHost("worker", 1).load(model.bare_spec(), EngineConfig("reference"), "cpu")
    assert socket.gethostname() in str(fault.value) and "set HF_HUB_CACHE" in str(fault.value)
    assert not hub.downloads(WEIGHTS)


def test_no_two_workers_share_a_compile_cache_even_if_their_hosts_locks_are_local(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with own_compile_cache() as first, own_compile_cache() as second:
        assert first != second
    with own_compile_cache() as again:
        assert again == first
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    with own_compile_cache() as elsewhere:
        assert elsewhere not in (first, second)
    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    with pytest.raises(NodeFault, match=r"\.lock.*No locks available.*XDG_CACHE_HOME.*flock"), own_compile_cache():
        pass


def test_every_node_is_checked_even_if_another_job_has_its_gpus(tmp_path):
    def checked(device):
        cluster.device = device
        return CheckedCluster(cluster, [load], print)

    load, said = Load(ModelConfig(path=str(KIT / "qwen2" / "model")), EngineConfig()), []
    (tmp_path / "file").touch()
    with RayNodes(env={"CC": "none", "XDG_CACHE_HOME": str(tmp_path)}) as nodes:
        nodes.add(gpus=1, env={"XDG_CACHE_HOME": str(tmp_path / "file")})
        nodes.add(gpus=1)
        with (
            nodes.joinable(),
            Cluster(ClusterConfig("existing", nodes.address), said.append) as cluster,
        ):
            cluster.connect()
            cluster.hardware = Hardware("cuda", "B200", 178 * GIB, 1)
            another_job = ray.util.placement_group([{"GPU": 1, "CPU": 1}])
            assert another_job.wait(60)
            with pytest.raises(Refusal, match="No node passed") as refusal:
                checked("cuda").call("Training", load.shape, "bfloat16", os.getpid)
            assert str(refusal.value).count("CC=none is not a program") == 2
            assert "Training..." not in said
            ray.util.remove_placement_group(another_job)

            cache = checked("cpu").call("Training", load.shape, "float32", os.getenv, "XDG_CACHE_HOME")
            assert cache == str(tmp_path)
            assert sum("Set XDG_CACHE_HOME" in line and "goes on" in line for line in said) == 1
