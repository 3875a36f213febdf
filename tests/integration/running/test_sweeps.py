import ipaddress
import re
import shutil
import subprocess
from contextlib import closing

import pytest
from programs import missing
from support import case_overrides, close, command, prepared, rows_in, rows_of, run_job

from pain_cluster.results.folder import RunFolder

CASE = [
    *case_overrides("llama"),
    "grid.chats_per_kind=1",
    "grid.kinds=[neutral]",
    "grid.pairs=[weights_relief_vs_inert]",
]
STRENGTHS = ["0.5", "1", "1.5"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """On the embedded Ray, with every address that any process uses traced where strace is installed."""
    folder = tmp_path_factory.mktemp("sweep")
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", folder / "trace"]
    case = [setting for setting in CASE if not setting.startswith("strength=")]
    launch = command("launch", *case, "-m", f"strength={','.join(STRENGTHS)}", f"out={folder}/s${{strength}}")
    done = subprocess.run(
        (trace if shutil.which("strace") else []) + launch, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr == ""  # library noise goes to the log
    return folder


def test_a_sweep_equals_separate_runs_with_one_load_and_one_pain_off(sweep):
    singles = [prepared([*CASE, f"strength={strength}"], sweep) for strength in STRENGTHS]
    plan, model, _ = singles[0]
    with closing(model.spec().serving([study for *_, study in singles]).load(plan.config.engine, "cpu")) as engine:
        for strength, (*_, study) in zip(STRENGTHS, singles, strict=True):
            assert close(rows_in(sweep / f"s{strength}"), rows_of(study, engine))
    first, *others = (RunFolder(sweep / f"s{strength}").description() for strength in STRENGTHS)
    assert first["model_loads"] == 1
    assert all(other["phase_seconds"]["tests"] == first["phase_seconds"]["tests"] > 0 for other in others)
    assert (sweep / "s0.5" / "launch.log").read_text().count("Model loading took") == 1
    assert all(other["tokens_computed"] < 0.8 * first["tokens_computed"] for other in others)


def test_nothing_is_bound_to_or_sent_to_but_loopback(sweep):
    if not (sweep / "trace").exists():
        missing("strace is not on the PATH")
    found = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (sweep / "trace").read_text()))
    assert found
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in found), found


def test_the_points_of_a_sweep_get_their_own_folders_inside_one_out(tmp_path):
    printed = run_job("launch", "-m", "strength=1,2", f"out={tmp_path}", "dry_run=true")
    assert len(set(re.findall(rf"results +{tmp_path}/(\S+)", printed))) == 2
    assert "nothing swept affects results" in run_job("launch", "-m", "workers=1,2", "dry_run=true", ok=False)
    assert "can't sweep over cluster" in run_job("launch", "-m", "cluster.attempts=1,2", "dry_run=true", ok=False)
    assert "-m to sweep" in run_job("launch", "strength=1,2", ok=False)
