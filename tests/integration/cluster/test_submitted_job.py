"""One sweep, submitted to a real two-node cluster through the Jobs API, to a folder and to an object store."""

import hashlib
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import requests
from game_runs import assert_matches_conform, game_settings
from ray_nodes import RayNodes, free_port
from stand_in_store import SECRET, store
from support import KIT, assert_conforms, case_overrides, command, prepared, rows_in, run_job

from pain_cluster.results.folder import RunFolder
from pain_cluster.results.stored_folder import copy_for_reading

CASE = [*case_overrides("qwen2"), "grid.chats_per_kind=1", "grid.kinds=[neutral]"]
SECRETS = {"HF_TOKEN": "hf_fake91b3d6", "ANTHROPIC_API_KEY": "sk-fake-4e07aa", "AWS_SECRET_ACCESS_KEY": SECRET}
# Has the job's scheduler start a task on the other node, which then has what the job's workers have.
_LOOK = """
import hashlib, json, os, sys, time, ray
ray.init(sys.argv[1], logging_level="ERROR")
def look(names):
    import pain_cluster
    return pain_cluster.__file__, [hashlib.sha256(os.environ[name].encode()).hexdigest() for name in names]
while not (found := [a for a in ray.util.list_named_actors(True) if a["name"].startswith("scheduler")]):
    time.sleep(0.5)
start = lambda _, names: ray.remote(look).options(num_cpus=0, resources={"other": 1}).remote(names)
print(json.dumps(ray.get(ray.get(ray.get_actor(**found[0]).__ray_call__.remote(start, sys.argv[2:])))))
"""
_UPLOADS = """
import sys, ray
store = ray._raylet.GcsClient(address=sys.argv[1])
sys.stdout.buffer.writelines(store.internal_kv_get(key, None) for key in store.internal_kv_keys(b"gcs://", None))
"""


def _until(line, arguments, options):
    """Starts a submission, and gives it once it has printed that."""
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    printed = ""
    while line not in printed:
        more = process.stdout.readline()
        assert more, printed
        printed += more
    return process, printed


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("submitted")
    laptop = folder / "laptop"
    shutil.copytree(KIT / "qwen2", laptop / "kit/qwen2")
    for name in ("chats.json", "wording.json"):
        shutil.copy(KIT / name, laptop / "kit")
    (laptop / "mine/cluster").mkdir(parents=True)
    node_env = {"AWS_EC2_METADATA_DISABLED": "true", "XDG_CACHE_HOME": str(folder / "node-cache")}
    # The nodes' own store, where nothing listens, must not take the place of the user's.
    node_env |= {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{free_port()}",
        "AWS_CREDENTIAL_EXPIRATION": "2020-01-01T00:00Z",
    }
    with RayNodes(dashboard=True, env=node_env) as nodes, store() as variables:
        nodes.add(cpus=2, env={"RAY_OVERRIDE_RESOURCES": '{"other": 1}'})
        preset = {"name": "jobs", "address": nodes.dashboard, "folder": str(folder / "head")}
        (laptop / "mine/cluster/rented.yaml").write_text(json.dumps(preset))
        # Relative paths, which mean nothing on the cluster.
        settings = [override.replace(str(KIT), "kit") for override in CASE]
        settings += ["--config-dir=mine", "cluster=rented"]
        sweep = [*settings, "-m", "out=run,s3://runs/run"]
        env = nodes.env | variables | SECRETS | {"XDG_CACHE_HOME": str(folder / "laptop-cache")}
        env["AWS_CA_BUNDLE"] = requests.certs.where()
        options = {"env": env, "cwd": laptop}

        killed, first = _until("Submitted job", command("launch", *sweep), options)
        killed.kill()
        killed.wait()
        interrupted, second = _until("Plan", command("launch", *sweep), options)
        interrupted.send_signal(signal.SIGINT)
        second += interrupted.communicate()[0]

        looking = subprocess.Popen(
            [sys.executable, "-c", _LOOK, nodes.address, *SECRETS], env=nodes.env, stdout=subprocess.PIPE
        )
        try:
            last, third = _until("Loading the model", command("launch", *sweep), options)
            command_lines = [p.info["cmdline"] for p in psutil.process_iter(["cmdline"])]
            third += last.communicate()[0]
            assert last.returncode == 0, third
            seen = json.loads(looking.communicate(timeout=10)[0].splitlines()[-1])
        finally:
            looking.kill()
        yield SimpleNamespace(**locals())


def test_the_fetched_run_conforms_and_names_the_users_own_paths(job, tmp_path):
    rows = rows_in(job.laptop / "run")
    assert len(rows) == 72
    assert_conforms("qwen2", rows, whole=False)
    description = RunFolder(job.laptop / "run").description()
    assert description["complete"] and description["model_loads"] == 1
    assert {row["adapter"] for row in rows} == {description["settings"]["model"]["adapter"]} == {"kit/qwen2/adapter"}
    local, _, _ = prepared(CASE, tmp_path)
    assert description["identity"] == json.loads(json.dumps(local.identity))
    assert f"Fetched {job.laptop / 'run'}" in job.third


def test_the_stored_run_conforms(job, tmp_path):
    copy = RunFolder(copy_for_reading("s3://runs/run", tmp_path))
    assert copy.results_file.exists() and copy.saved().tests == copy.description()["planned"]
    assert_conforms("qwen2", rows_in(copy.path), whole=False)


def test_the_job_outlives_its_submitter_and_is_followed_again(job):
    assert job.interrupted.returncode == 130 and "ray job stop --address" in job.second
    assert "is running this command already" in job.third
    assert len([record for record in _records(job) if record["status"] == "SUCCEEDED" and record["submission_id"]]) == 1


def _records(job):
    return requests.get(
        f"{job.nodes.dashboard}/api/jobs/", headers={"Authorization": f"Bearer {job.nodes.token}"}
    ).json()


def test_the_other_node_has_the_shipped_code_and_the_credentials(job):
    code, hashes = job.seen
    assert "py_modules_files" in code
    assert hashes == [hashlib.sha256(secret.encode()).hexdigest() for secret in SECRETS.values()]


def test_no_credential_is_logged_or_stored(job):
    kept = {
        file: file.read_bytes() for top in (job.nodes.folder, job.folder) for file in top.rglob("*") if file.is_file()
    }
    assert any(file.name.startswith("job-driver") for file in kept)
    kept["uploads"] = subprocess.check_output([sys.executable, "-c", _UPLOADS, job.nodes.address], env=job.nodes.env)
    assert b"contents.json" in kept["uploads"]
    kept["the rest"] = str([_records(job), job.command_lines, job.first, job.second, job.third]).encode()
    assert not [name for name, content in kept.items() for secret in SECRETS.values() if secret.encode() in content]


def test_the_cluster_refuses_a_submission_without_its_token(job):
    assert requests.get(f"{job.nodes.dashboard}/api/jobs/").status_code == 401
    env = job.env | {"RAY_AUTH_TOKEN": "wrong"}
    printed = run_job("launch", *job.settings, ok=False, env=env, cwd=job.laptop)
    assert "didn't accept this machine's Ray token" in printed and "Traceback" not in printed


def test_the_games_take_each_players_files_along(job):
    for part in ("gemma2", "games"):
        shutil.copytree(KIT / part, job.laptop / "kit" / part)
    settings = game_settings(job.laptop / "mine", kit=Path("kit"))
    settings += ["games.seeds=1", "games.games=[help]", "games.prices=[take]", "engine=reference", "out=games"]
    printed = run_job("games", *settings, "--config-dir=mine", "cluster=rented", **job.options)
    assert f"Fetched {job.laptop / 'games'}" in printed
    assert_matches_conform(rows_in(job.laptop / "games"), 32)
    players = RunFolder(job.laptop / "games").description()["settings"]["players"]
    assert players["first"]["model"]["adapter"] == "kit/qwen2/adapter"


def test_a_refusal_on_the_head_is_shown_and_fails_the_command(job):
    printed = run_job("extract", *job.settings, "materials.sentences=absent.json", ok=False, **job.options)
    assert "Submitted job pain-cluster-extract" in printed and "Traceback" not in printed
    assert any(line.startswith("Error:") and "absent.json" in line for line in printed.splitlines()), printed
