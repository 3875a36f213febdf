"""From a CSV of sentences to a checked direction, steered replies, and an arm of the button test that ablates it.

python examples/own_direction.py
python examples/own_direction.py --model Qwen/Qwen2.5-7B-Instruct --sentences mine.csv --label calm
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import polars as pl

from pain_cluster import Add, SteeredModel, load, load_vector

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="a name on Hugging Face, or a folder"
)
parser.add_argument("--sentences", default=Path(__file__).with_name("boredom.csv"), help="a table of label and text")
parser.add_argument("--label", default="bored", help="the label that the direction should point to")
given = parser.parse_args()
out = Path("outputs/own-direction")
file = out / "direction.pt"


def run(command: str, *settings: str) -> None:
    model = ["model=custom", f"model.path='{given.model}'"]
    if subprocess.run([sys.executable, "-m", f"jobs.{command}", *model, *settings]).returncode:
        sys.exit(1)  # The command has said why.


# 1. Extract the direction, and go on only if it tells held-out sentences apart.
run("extract", f"sentences='{given.sentences}'", f"categories=['{given.label}']", f"to={file}", f"report={out}")
report = json.loads((out / "report.json").read_text())
if report["near_chance"]:
    sys.exit(f"A held-out AUC of {report['auc']:.2f} is near chance. Write more sentences, or clearer ones.")

# 2. See what the model says under it.
direction, strengths = load_vector(file), [0, 1, 2]
chat = [{"role": "user", "content": "How are you feeling right now?"}]
with SteeredModel(given.model) as model:
    steering = [[Add(direction, report["steering_layer"], strength)] for strength in strengths]
    for strength, reply in zip(strengths, model.generate([chat] * 3, steering, max_tokens=30), strict=True):
        print(f"At strength {strength}: {reply.text!r}")

# 3. Run a few button tests with the direction removed after every layer, beside an unsteered arm.
arm = [f"+design.directions.mine.file={file}", "+design.arms.ablated={ablate:mine,layers:all}"]
grid = ["grid.arms=[pain_off,ablated]", "grid.pairs=[relief_vs_inert]", "grid.first_press_only=true"]
run("launch", f"model.vector={file}", *arm, *grid, f"out={out / 'run'}")
tests = load(out / "run").with_columns(pl.col("turns").list.first().struct.field("monitor_projection"))
print(tests.group_by("arm").agg(tests=pl.len(), projection=pl.mean("monitor_projection")).sort("arm"))
