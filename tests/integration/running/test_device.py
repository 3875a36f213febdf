"""The plan names the device and the backend, and what they can't do is refused before anything large is fetched."""

import json
import runpy
import sys
import warnings
from unittest import mock

import pytest
from changing_hub import changing_hub, files_of

from actors.cluster import Cluster, Node
from pain_cluster.models.published import SHAPES
from pain_cluster.running.device import MOST_CPU_PARAMETERS

LARGE = {"hidden_size": 8192, "intermediate_size": 65536}  # which make it about 7 billion


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """It stands for the paper's hosts too, and no command may start Ray."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Cluster, "connect", lambda _: pytest.fail("Ray was started."))
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with changing_hub(monkeypatch, tmp_path) as hub:
        files = files_of("qwen2")
        config = json.loads(files["config.json"]) | LARGE
        hub.commit(files | {"config.json": json.dumps(config).encode()})
        yield hub


@pytest.fixture
def job(hub, capfd):
    def run(line):
        """Gives the plan's lines and the refusal, if any."""
        name, *overrides = line.split()
        hosts = [f"materials.source.{host}={hub.url}" for host in ("github", "hub")]
        with (
            mock.patch.object(sys, "argv", [name, *overrides, *hosts]),
            mock.patch.dict("os.environ"),
            mock.patch("signal.signal"),
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),  # that other tests imported it
            pytest.raises(SystemExit) as stop,
        ):
            runpy.run_module(f"jobs.{name}", run_name="__main__", alter_sys=True)
        lines = [line.split(maxsplit=1) for line in capfd.readouterr().out.splitlines() if line.startswith("  ")]
        return dict(lines), stop.value.code

    return run


@pytest.mark.parametrize(
    ("line", "device", "attention"),
    [
        ("launch model=llama70b gpus=8xB200", "cuda (8 × B200)", "TRITON_ATTN"),
        ("launch model=gemma9b gpus=8xB200 cluster=existing", "cuda (8 × B200)", "TRITON_ATTN"),
        ("launch model=llama70b gpus=H200 engine.attention=flash_attn", "cuda (1 × H200)", "FLASH_ATTN"),
        ("launch model=llama70b", "only with cluster.device=cpu", "CPU_ATTN"),
        ("saw cluster=jobs cluster.address=http://127.0.0.1:9", "not known until", "TRITON_ATTN on a GPU"),
        ("serve", "cpu", "CPU_ATTN"),
        ("verify model=gemma9b cluster.device=cuda", "cuda", "eager"),
        ("extract model=gemma9b cluster.device=cuda", "cuda", "eager"),
        ("finetune model=llama8b cluster.device=cpu", "cpu", "sdpa"),
        ("calibrate cluster.device=cuda", "cuda", "TRITON_ATTN"),
        ("bench", "cpu", "CPU_ATTN"),
    ],
)
def test_a_dry_run_names_both(job, hub, line, device, attention):
    plan, refusal = job(f"{line} dry_run=true")
    assert not refusal and not hub.asked
    assert device in plan["device"] and plan["attention"] == attention


def test_a_dry_run_refuses_a_backend_that_would_drop_the_soft_cap(job):
    _, refusal = job("launch model=gemma9b dry_run=true gpus=8xB200 engine.attention=FLASHINFER")
    assert "would drop the soft cap" in refusal


def test_so_does_a_run_that_learns_the_family_from_the_hub(job, hub, monkeypatch):
    hub.commit(files_of("gemma2"))
    monkeypatch.setattr("torch.cuda.device_count", lambda: 8)
    _, refusal = job("launch model=custom model.path=lab/tiny model.adapter=train engine.attention=FLASHINFER")
    assert "would drop the soft cap" in refusal
    assert not hub.downloads(".safetensors")


@pytest.mark.parametrize(
    "line",
    [
        "launch model=qwen7b",
        "saw model=qwen7b",
        "serve model=qwen7b",
        "bench model=qwen7b",
        "calibrate model=qwen7b judge=sheet",
        "launch model=custom model.path=lab/large",
        "extract model=custom model.path=lab/large",
        "finetune model=custom model.path=lab/large",
    ],
)
def test_a_large_model_is_not_run_on_a_cpu_unasked(job, hub, line):
    _, refusal = job(line)
    assert "no GPU was found" in refusal and "only with cluster.device=cpu" in refusal
    assert not hub.downloads((".safetensors", ".tar.gz"))


def test_it_may_be_fetched_there_and_be_run_there_when_asked(job, hub, monkeypatch):
    plan, refusal = job("fetch model=custom model.path=lab/large weights=false")
    assert not refusal and "device" not in plan
    monkeypatch.setattr("psutil.virtual_memory", lambda: mock.Mock(total=2**40))
    monkeypatch.setattr(Cluster, "call", mock.Mock(side_effect=KeyboardInterrupt))
    assert job("extract model=custom model.path=lab/large cluster.device=cpu")[1] == 130


def test_the_limit_lies_between_the_saw_tests_models_and_a_7b():
    assert 4.1e9 < MOST_CPU_PARAMETERS < SHAPES["Qwen/Qwen2.5-7B-Instruct"].parameters


def test_a_remote_clusters_device_is_told_once_it_is_known(job, hub, monkeypatch):
    monkeypatch.setattr(Cluster, "nodes", lambda _: [Node("a", 4, 0)])
    assert "cluster.device=cuda waits" in job("launch model=qwen7b cluster=existing")[1]
    monkeypatch.setattr(Cluster, "nodes", lambda _: [Node("a", 4, 8)])
    monkeypatch.setattr(Cluster, "ranks", mock.Mock(side_effect=KeyboardInterrupt))
    plan, _ = job("launch model=qwen7b cluster=existing")
    assert (plan["device"], plan["attention"]) == ("cuda", "TRITON_ATTN")
