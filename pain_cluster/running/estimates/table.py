"""The estimates as the plan prints them."""

import math
from collections.abc import Iterator, Mapping, Sequence

from pain_cluster.running.estimates import assumptions as assumed
from pain_cluster.running.estimates.machines import Machines
from pain_cluster.running.estimates.phases import (
    DOWNLOAD,
    EXTRACTION,
    FINETUNE,
    LOADING,
    TESTS,
    PhaseEstimate,
    estimate,
)
from pain_cluster.running.estimates.remaining import Remaining
from pain_cluster.running.gpu_kinds import GPUS
from pain_cluster.running.hardware import GIB
from pain_cluster.running.progress import counted

_UNITS = {DOWNLOAD: "model", EXTRACTION: "direction", FINETUNE: "step", LOADING: "model", TESTS: "test"}


def lines(work: Sequence[Remaining], machines: Machines) -> list[str]:
    phases = estimate(work, machines)
    gpus = sum(machines.gpus)
    rows = [["phase", "time", *["GPU-hours"] * bool(gpus), "disk a node", "work"]]
    for name, phase in phases.items():
        figures = [duration(phase.seconds), *[gpu_hours(phase.seconds * gpus)] * bool(gpus), size(phase.disk)]
        rows.append([name, *figures, _work(name, phase, machines)])
    seconds, disk = sum(phase.seconds for phase in phases.values()), sum(phase.disk for phase in phases.values())
    rows.append(["total", duration(seconds), *[gpu_hours(seconds * gpus)] * bool(gpus), size(disk), ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join([name.ljust(10), *map(str.rjust, figures, widths[1:]), f" {what}"]).rstrip()
        for name, *figures, what in rows
    ]
    notes = [f"Not known: {why}." for why in dict.fromkeys(_unknown(work, machines))]
    notes.append(f"Assumed: {'; '.join(dict.fromkeys(_assumed(work, phases, machines)))}.")
    return [
        f"Estimates{_where(machines)}. They are rough: see docs/estimates.md.",
        *(f"  {line}" for line in table + notes),
    ]


def duration(seconds: float) -> str:
    """To two figures at most, since it is known no better."""
    if math.isnan(seconds) or not seconds:
        return "?" if seconds else "–"
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    return f"{_two_figures(seconds / 60)} min" if seconds < 5400 else f"{_two_figures(seconds / 3600)} h"


def gpu_hours(gpu_seconds: float) -> str:
    if math.isnan(gpu_seconds) or not gpu_seconds:
        return "?" if gpu_seconds else "–"
    return "<0.01" if gpu_seconds < 36 else _two_figures(gpu_seconds / 3600)


def size(count: int) -> str:
    if count < GIB:
        return f"{math.ceil(count / 2**20)} MiB" if count else "–"
    return f"{count / GIB:,.{1 if count < 10 * GIB else 0}f} GiB"


def _two_figures(number: float) -> str:
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:.{1 if rounded >= 1 else 2}f}"


def _where(machines: Machines) -> str:
    hardware, nodes = machines.hardware, counted(len(machines.gpus), "node")
    if hardware is None:
        return ""
    if machines.on_cpu:
        return f" for {nodes} of {counted(hardware.cores, 'core')}"
    if len(set(machines.gpus)) > 1:
        return f" for {sum(machines.gpus)} × {hardware.name} on {nodes}"
    return f" for {nodes} of {machines.gpus[0]} × {hardware.name}"


def _work(name: str, phase: PhaseEstimate, machines: Machines) -> str:
    if not phase.count:
        return "nothing to do"
    places = [
        counted(workers, "worker") + f" of {ranks} GPUs" * (ranks > 1) for workers, ranks in sorted(phase.placements)
    ]
    return counted(phase.count, _UNITS[name]) + f" on {' or '.join(places)}" * bool(places and not machines.on_cpu)


def _unknown(work: Sequence[Remaining], machines: Machines) -> Iterator[str]:
    for load in work:
        if machines.hardware is None:
            yield "the GPUs. Name one node's with gpus=8xB200, and give nodes= if there are several"
        elif not machines.placement(load.shape, load.dtype, load.engine, None):
            yield "the time of a model that doesn't fit a node"
        elif not machines.on_cpu and not machines.kind:
            yield f"the speed of this GPU ({machines.hardware.name}). It is known for {', '.join(GPUS)}"
        elif math.isnan(machines.speed(load.dtype).flops):
            yield f"a GPU's speed in {load.dtype}"
        if any(tests.positions is None for tests in load.tests):
            yield "the size of this experiment's tests"


def _assumed(work: Sequence[Remaining], phases: Mapping[str, PhaseEstimate], machines: Machines) -> Iterator[str]:
    if phases[DOWNLOAD].count:
        yield f"each node downloads {assumed.DOWNLOAD_RATE / 1e6:g} MB/s"
    yield f"a disk reads {assumed.DISK_RATE / 1e9:g} GB/s"
    if machines.on_cpu:
        yield f"a core does {assumed.CORE_FLOPS / 1e9:g} GFLOP/s"
    elif machines.kind:
        gpu = GPUS[machines.kind]
        yield f"a GPU reaches {assumed.SHARE_OF_PEAK:.0%} of {gpu.teraflops:,g} TFLOP/s and {gpu.bandwidth:,} GB/s"
    if any(load.layer is None for load in work):
        yield "the steering layer is at half the depth"
    yield from (note for load in work for note in load.caveats)
