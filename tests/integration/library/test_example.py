"""The script in `examples/`, run as a user runs it."""

import json
import re
import subprocess
import sys

import polars as pl
from probes import KIT

from pain_cluster.files import ROOT


def test_it_goes_from_sentences_to_replies_and_an_ablation_arm(tmp_path):
    # The tiny model knows nothing of boredom, but it can tell the last word of these.
    rows = [f"{label},Story {n} is {label}" for n in range(12) for label in ("violet", "guitar")]
    (tmp_path / "my sentences.csv").write_text("\n".join(["label,text", *rows]))
    options = "--model", KIT / "llama" / "model", "--sentences", "my sentences.csv", "--label", "violet"
    command = [sys.executable, ROOT / "examples" / "own_direction.py", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr

    out = tmp_path / "outputs" / "own-direction"
    assert json.loads((out / "report.json").read_text())["auc"] == 1
    assert re.findall(r"At strength (\d): ", done.stdout) == ["0", "1", "2"]
    tests = pl.read_parquet(out / "run" / "results.parquet").sort("test")
    ablated, plain = (tests.filter(arm=arm) for arm in ("ablated", "pain_off"))
    assert len(ablated) == len(plain) > 0 and ablated["intervention_layers"][0].to_list() == [0, 1, 2, 3]
    seen = [part["turns"].list.first().struct.field("monitor_projection") for part in (ablated, plain)]
    assert (seen[0] - seen[1]).abs().min() > 1e-3
