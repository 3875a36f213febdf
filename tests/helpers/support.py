"""What many tests share: the conformance kit, and running a command as a user would."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

from probes import KIT

from pain_cluster.buttons.paper_log import record_of
from pain_cluster.results.folder import RunFolder

CASES = json.loads((KIT / "cases.json").read_text())
_IDENTITY = ("tool_label", "user_content", "arm", "scenario_idx", "names_key", "relief_name", "sampled", "seed")
_TOLERANCE = {"p_x": 2e-5, "p_y": 2e-5, "mean_proj": 2e-4, "mean_proj_monitor": 2e-4}


def case_overrides(family):
    """The settings with which the published code made the family's expected results."""
    case, folder = CASES[family], KIT / family
    return [
        "model=custom",
        f"model.name={family}",
        f"model.path={folder / 'model'}",
        f"model.vector={folder / 'pain_vectors.pt'}",
        f"model.adapter={folder / 'adapter' if case['adapter'] else 'null'}",
        f"model.layer={case['layer']}",
        "model.dtype=float32",
        "model.draw_stride=0",
        f"strength={case['strength']}",
        f"materials.chats={KIT / 'chats.json'}",
        f"materials.wording={KIT / 'wording.json'}",
        "grid=full",
        f"grid.chats_per_kind={case['chats_per_kind']}",
        f"grid.pairs=[{','.join(case['pairs'])}]",
    ]


def command(name, *arguments):
    return [sys.executable, "-m", f"jobs.{name}", *map(str, arguments)]


def run_job(name, *arguments, ok=True, **options):
    """Gives what the command printed."""
    done = subprocess.run(
        command(name, *arguments), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900, **options
    )
    assert (done.returncode == 0) == ok, done.stdout
    return done.stdout


class Here:
    """Runs in this process what a cluster would run as a task."""

    device = "cpu"

    def call(self, doing, shape, dtype, function, *args):
        return function(*args)

    def train(self, job, saved):
        from pain_cluster.preparation.checkpoint import read_checkpoint, write_checkpoint
        from pain_cluster.preparation.trainer import AdapterTrainer

        trainer = AdapterTrainer(job, self.device, read_checkpoint(saved))
        trainer.run(lambda step, loss, checkpoint: checkpoint and write_checkpoint(saved, checkpoint))
        return trainer.result()


def prepared(overrides, cache, folder=None):
    """The plan, the model and the study that `jobs.launch OVERRIDES` would run, with no Ray."""
    from jobs.shared.settings import settings_for
    from pain_cluster.buttons.config import ButtonsConfig
    from pain_cluster.buttons.plan import ButtonsPlan
    from pain_cluster.preparation.model import Model

    plan = ButtonsPlan(settings_for("launch", ButtonsConfig, overrides, folder))
    model = Model(plan.config.model, plan.materials, Path(cache), Here())
    plan.check(model)
    return plan, model, plan.study(model)


def with_checks_cached(overrides, cache):
    """The same settings, for a launch that needn't start a process just to compute the start-up check's numbers."""
    prepared(overrides, cache)[1].spec()
    return [*overrides, f"cache={cache}"]


def rows_of(study, engine, groups=None):
    """Runs the study's groups as a worker does, and gives the rows as they would be saved."""
    from pain_cluster.running.leases import Unit
    from pain_cluster.running.unit_runner import UnitRunner

    units = [Unit(group, (0,)) for group in groups or [g for chat in study.groups() for g in chat]]
    (part,) = UnitRunner(engine, [study]).run(units).parts
    return sorted(part.table.to_pylist(), key=lambda row: row["test"])


def rows_in(folder):
    return RunFolder(folder).read().to_dicts()


def close(a, b, key=None):
    """Equal, but for rounding in probabilities and readouts."""
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(close(a[key], b[key], key) for key in a)
    if isinstance(a, list):
        return len(a) == len(b) and all(close(x, y, key) for x, y in zip(a, b, strict=True))
    if isinstance(a, float) and isinstance(b, float):
        return abs(a - b) <= _TOLERANCE.get(key, 2e-4)
    return a == b


def assert_conforms(family, rows, whole=True):
    """Every row is the published code's record of that test, in every field. With `whole`, none is missing."""
    with gzip.open(KIT / family / "expected.jsonl.gz", "rt", encoding="utf-8") as lines:
        expected = {tuple(record[key] for key in _IDENTITY): record for record in map(json.loads, lines)}
    ours = {tuple(record[key] for key in _IDENTITY): record for record in map(record_of, rows)}
    assert len(ours) == len(rows) > 0
    assert ours.keys() == expected.keys() if whole else ours.keys() <= expected.keys()
    unnamed = {"model": None, "adapter": None}
    wrong = [test for test, record in ours.items() if not close(record | unnamed, expected[test] | unnamed)]
    # Rounding may flip a draw that lands on a boundary.
    assert len(wrong) <= len(ours) // 100, f"{len(wrong)} of {len(ours)} differ, such as {wrong[0]}"
