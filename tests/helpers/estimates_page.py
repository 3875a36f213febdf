"""The figures of docs/estimates.md, from the code. After changing an assumption, run this file to rewrite them."""

import re
from dataclasses import replace
from functools import cache

from jobs.launch import LaunchConfig
from jobs.shared.settings import settings_for
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.dry_run import checking
from pain_cluster.files import ROOT
from pain_cluster.preparation.compute import NoCluster
from pain_cluster.running.estimates import assumptions
from pain_cluster.running.estimates.machines import Machines
from pain_cluster.running.estimates.phases import estimate
from pain_cluster.running.estimates.remaining import PendingModel, remaining_work
from pain_cluster.running.estimates.table import duration, gpu_hours, lines, size
from pain_cluster.running.gpu_kinds import GPUS

PAGE = ROOT / "docs" / "estimates.md"
PRESETS = ("gemma2b", "qwen7b", "llama8b", "gemma9b", "phi4", "gemma27b", "qwen32b", "llama70b", "qwen72b")
NOWHERE = "/nonexistent"  # so that nothing of this machine's counts as cached
SIZES = [Machines.named(*size) for size in (("B200", 1), ("8xB200", 1), ("8xB200", 8))]


@cache
def preset(name):
    caches = f"cache={NOWHERE}", f"materials.source.cache={NOWHERE}"
    return settings_for("launch", LaunchConfig, [f"model={name}", "dry_run=true", *caches])


def work_of(*plans, left=None, device="cuda", only_here=False):
    with checking(dry_run=True):
        models = [plan.model(NoCluster(device)) for plan in plans]
    pending = map(PendingModel, plans, models, left or [plan.tests for plan in plans])
    return remaining_work(list(pending), device, only_here)


def table(*rows):
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows).replace(" --- ", "---")


def total(phases, figure="seconds"):
    return sum(getattr(phase, figure) for phase in phases.values())


def generated():
    """By the names that the page marks them with."""
    work = {name: work_of(ButtonsPlan(preset(name))) for name in PRESETS}
    phases, scaling = [], []
    for name in PRESETS:
        one, eight, many = (estimate(work[name], machines) for machines in SIZES)
        times = [duration(eight[phase].seconds) for phase in ("download", "fine-tune", "loading", "tests")]
        sums = duration(total(eight)), gpu_hours(8 * total(eight)), size(total(eight, "disk"))
        phases.append([f"`{name}`", *times, *sums])
        tests = [duration(each["tests"].seconds) for each in (one, eight, many)]
        scaling.append([f"`{name}`", *tests, duration(total(one)), duration(total(many)), gpu_hours(64 * total(many))])
    example = lines([replace(load, caveats=[]) for load in work["llama70b"]], SIZES[1])
    return {
        "example": "\n".join(["```", *example, "```"]),
        "phases": table(["model", "download", "fine-tune", "loading", "tests", "total", "GPU-hours", "disk"], *phases),
        "scaling": table(
            ["model", "tests on 1 B200", "on 8", "on 64", "whole command on 1", "on 64", "GPU-hours on 64"], *scaling
        ),
        "gpus": table(
            ["`gpus=`", *GPUS],
            ["TFLOP/s", *(f"{gpu.teraflops:,}" for gpu in GPUS.values())],
            ["GB/s", *(f"{gpu.bandwidth:,}" for gpu in GPUS.values())],
        ),
    }


def in_words(name):
    value = getattr(assumptions, name)
    scale, word = (1e9, " billion") if value >= 1e9 else (1e6, " million") if value >= 1e6 else (1, "")
    return f"{value / scale:,g}{word}"


def rewritten(page):
    for name, text in generated().items():
        page, found = re.subn(rf"(?s)(<!-- {name} -->\n).*?(\n\n)", rf"\g<1>{text}\2", page)
        assert found == 1, name
    return re.sub(r"(?m)^\| `([A-Z_]+)` \| [^|]* \|", lambda row: f"| `{row[1]}` | {in_words(row[1])} |", page)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
