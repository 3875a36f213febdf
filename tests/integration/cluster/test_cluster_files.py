"""The files in cluster/ have never been deployed, so these checks are what keeps them from rotting."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private import resource_demand_scheduler
from ray.autoscaler._private.local.node_provider import LocalNodeProvider, record_local_head_state_if_needed
from ray.autoscaler._private.node_provider_availability_tracker import NodeAvailabilitySummary
from ray.autoscaler._private.util import prepare_config, validate_config, with_envs
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig
from ray.autoscaler.v2.scheduler import ResourceDemandScheduler, SchedulingRequest
from ray.autoscaler.v2.schema import AutoscalerInstance
from ray.core.generated.autoscaler_pb2 import NodeState
from ray.core.generated.instance_manager_pb2 import Instance, NodeKind

from actors.environment import NO_REPORTS
from actors.metrics import GAUGES
from jobs.shared.settings import settings_for
from pain_cluster.buttons.config import ButtonsConfig

ROOT = Path(__file__).parents[3]
FILES = ROOT / "cluster"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def require_ray_start_takes(options):
    with warnings.catch_warnings(action="ignore"):  # about Ray Serve, which comes with it
        from ray.scripts.scripts import start
    start.make_context("start", list(options))


@pytest.mark.parametrize(("linter", "name"), [("shellcheck", "slurm-b200.sbatch"), ("hadolint", "Dockerfile")])
def test_the_linter_finds_nothing(linter, name):
    done = subprocess.run([Path(sys.executable).with_name(linter), FILES / name], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_launchers_file_fits_rays_schema():
    config = yaml.safe_load((FILES / "ray-b200.yaml").read_text())
    validate_config(prepare_config(config))
    assert config["auth_mode"] == "token"
    for commands in (config["head_start_ray_commands"], config["worker_start_ray_commands"]):
        before, _, options = commands[-1].partition(" ray start ")
        assert before.removeprefix("RAY_enable_autoscaler_v2=0 ") == "RAY_USAGE_STATS_ENABLED=0"
        require_ray_start_takes(shlex.split(options))


def started_by_the_first_autoscaler(config):
    provider = LocalNodeProvider(config["provider"], config["cluster_name"])
    record_local_head_state_if_needed(provider)
    scheduler = resource_demand_scheduler.ResourceDemandScheduler(
        provider, *(config[key] for key in ("available_node_types", "max_workers", "head_node_type", "upscaling_speed"))
    )
    head = provider.non_terminated_nodes({})
    resources = {head[0]: {"CPU": 96, "GPU": 8}}
    started, _ = scheduler.get_nodes_to_launch(head, {}, [], resources, [], resources, [], NodeAvailabilitySummary({}))
    return sum(started.values())


def started_by_the_second_autoscaler(config):
    settings = AutoscalingConfig(config, skip_content_hash=True)
    head = Instance(instance_type=config["head_node_type"], status=Instance.RAY_RUNNING, node_kind=NodeKind.HEAD)
    running = [AutoscalerInstance("head", NodeState(total_resources={"CPU": 96, "GPU": 8}), head)]
    request = SchedulingRequest(
        True, settings.get_node_type_configs(), settings.get_max_num_nodes(), current_instances=running
    )
    return sum(launch.count for launch in ResourceDemandScheduler().schedule(request).to_launch)


@pytest.mark.parametrize("workers", [1, 3])
def test_ray_up_starts_every_worker_node(workers, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path / "state"))
    config = yaml.safe_load((FILES / "ray-b200.yaml").read_text())
    config["provider"] |= {"head_ip": "127.0.0.1", "worker_ips": [f"127.0.0.{2 + i}" for i in range(workers)]}
    del config["auth"]["ssh_private_key"]  # which Ray would read
    # `ray up` exports its own choice before the file's command. A stand-in for `ray` prints the one that wins.
    (tmp_path / "ray").write_text('#!/bin/sh\necho "$RAY_enable_autoscaler_v2"\n')
    (tmp_path / "ray").chmod(0o755)
    start = with_envs(config["head_start_ray_commands"], {"RAY_enable_autoscaler_v2": "1"})[-1]
    second = subprocess.check_output(["/bin/sh", "-c", start], env={"PATH": str(tmp_path)}, text=True).strip()
    started = {"0": started_by_the_first_autoscaler, "1": started_by_the_second_autoscaler}[second]
    assert started(prepare_config(config)) == workers


def test_the_image_has_the_whole_project_and_sends_no_reports():
    text = (FILES / "Dockerfile").read_text()
    copied = [name for line in re.findall(r"^COPY (.*)", text, re.M) for name in line.split()[:-1]]
    assert all((ROOT / name).exists() for name in copied)
    assert set(PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]) <= set(copied)
    assert "RAY_AUTH_MODE=token" in text
    assert all(f"{name}={value}" in text for name, value in NO_REPORTS.items() if "_UV_" not in name)


def test_the_rayjob_runs_a_valid_command_on_this_ray():
    _, job = yaml.safe_load_all((FILES / "rayjob-b200.yaml").read_text())
    settings = settings_for("launch", ButtonsConfig, shlex.split(job["spec"]["entrypoint"])[3:])
    assert (settings.cluster.name, settings.cluster.device) == ("existing", "cuda")
    cluster = job["spec"]["rayClusterSpec"]
    assert f"ray[default,train]=={cluster['rayVersion']}" in PROJECT["project"]["dependencies"]
    assert cluster["authOptions"] == {"mode": "token"}
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        require_ray_start_takes(f"--{k}" if v == "true" else f"--{k}={v}" for k, v in group["rayStartParams"].items())
        (container,) = group["template"]["spec"]["containers"]
        assert {"name": "RAY_USAGE_STATS_ENABLED", "value": "0"} in container["env"]
        assert container["image"] == f"pain-cluster:{PROJECT['project']['version']}"
    head = cluster["headGroupSpec"]
    memory = head["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"]
    assert 3 * 5e9 < int(head["rayStartParams"]["object-store-memory"]) < int(memory.removesuffix("Gi")) * 2**30 / 2


def test_the_slurm_script_starts_every_node_and_then_the_command(tmp_path):
    """Slurm, Ray and Python are stand-ins that print their arguments."""
    for name in ("srun", "ray", "python"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "{name} $RAY_AUTH_MODE $RAY_USAGE_STATS_ENABLED $*"\n')
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURMD_NODENAME": "first", "SLURM_CPUS_ON_NODE": "96", "SLURM_JOB_NUM_NODES": "3"}
    script = ["bash", FILES / "slurm-b200.sbatch", "launch", "model=llama70b"]
    printed = subprocess.check_output(script, env=slurm | {"PATH": f"{tmp_path}:/usr/bin:/bin"}, text=True)
    launch, head, others = sorted(printed.splitlines())
    assert launch.startswith("python token 0 -m jobs.launch ")
    cluster = settings_for("launch", ButtonsConfig, launch.split()[5:]).cluster
    assert (cluster.name, cluster.address, cluster.device) == ("existing", "first:6379", "cuda")
    assert "--nodelist=first" in head and "--nodes=2" in others and "--address=first:6379" in others
    for step in (head, others):
        require_ray_start_takes(step.partition(" ray start ")[2].split())


def test_grafana_shows_every_gauge_and_no_other():
    panels = json.loads((FILES / "grafana.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    shown = {re.search(r"\(ray_pain_cluster_(\w+)\{launch=", query)[1]: query for query in queries}
    assert shown.keys() == {*GAUGES, "malformed_share"}
    assert "by (launch, arm)" in shown["malformed_share"]
