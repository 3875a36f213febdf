"""What a user gets outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import command

ROOT = Path(__file__).parents[3]
PACKAGES = ("pain_cluster", "actors", "jobs", "conf")
COMMANDS = sorted(path.stem for path in (ROOT / "jobs").glob("*.py") if '__name__ == "__main__"' in path.read_text())
HEAVY = {"torch", "transformers", "vllm", "ray", "polars", "pyarrow", "matplotlib", "fastapi", "scipy", "sqlalchemy"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    (built,) = folder.glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        yield archive


def test_the_wheel_holds_all_code_configs_materials_and_templates_and_nothing_else(wheel):
    ours = {
        path.relative_to(ROOT).as_posix()
        for package in PACKAGES
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == ours
    assert {"conf/launch.yaml", "pain_cluster/inputs/builtin/pairs.json", "pain_cluster/py.typed"} < ours
    entry_points = wheel.read(next(name for name in wheel.namelist() if name.endswith("entry_points.txt"))).decode()
    assert "[vllm.platform_plugins]\npain_cluster_cpu = pain_cluster.engines.vllm:cpu_platform" in entry_points
    assert "general_plugins" not in entry_points  # those would run in the user's other programs


def test_the_wheel_plans_a_run_in_a_folder_with_a_conf_of_the_users_own(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / "__init__.py").touch()
    (tmp_path / "conf" / "launch.yaml").write_text("theirs: true\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    run = {"cwd": tmp_path, "env": environment, "text": True}
    assert str(tmp_path / "site") in subprocess.check_output([sys.executable, "-c", "import jobs; print(jobs)"], **run)
    assert "14,760" in subprocess.check_output(command("launch", "grid=full", "dry_run=true"), **run)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["conf", "site"]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_and_imports_nothing_heavy(name):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command(name, "--help")[1:]], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert f"  python -m jobs.{name}" in done.stdout
    assert not HEAVY & {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
