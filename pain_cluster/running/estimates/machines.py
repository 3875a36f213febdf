"""The nodes that an estimate is for, and how fast one worker on them computes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal
from pain_cluster.models.shape import Shape
from pain_cluster.running.estimates import assumptions as assumed
from pain_cluster.running.fit import gpus_named
from pain_cluster.running.gpu_kinds import GPUS, kind_of
from pain_cluster.running.hardware import Hardware, ranks_for

UNKNOWN = math.nan  # Whatever is computed from it is unknown too.


class Placement(NamedTuple):
    workers: int
    ranks: int  # GPUs of each


class Speed(NamedTuple):
    """Of one GPU, or of a node's CPU."""

    flops: float
    bandwidth: float


@dataclass(frozen=True)
class Machines:
    hardware: Hardware | None  # of one node, which the others are taken to be like; None if it isn't known
    gpus: tuple[int, ...] = (0,)  # of each node that can run a model

    @classmethod
    def named(cls, gpus: str, nodes: int | None) -> "Machines":
        count, hardware = gpus_named(gpus)
        return cls(hardware, (count,) * (nodes or 1))

    @property
    def on_cpu(self) -> bool:
        return self.hardware is not None and self.hardware.device == "cpu"

    @property
    def kind(self) -> str | None:
        return kind_of(self.hardware.name) if self.hardware and not self.on_cpu else None

    def placement(self, shape: Shape, dtype: str, engine: EngineConfig, most: int | None) -> Placement | None:
        """As a run would place at `most` that many workers. None if the model doesn't fit."""
        if self.hardware is None:
            return None
        try:
            ranks = ranks_for(shape, dtype, engine, self.hardware, max(self.gpus))
        except Refusal:
            return None
        if self.on_cpu:  # Workers on one node share its cores, so more of them compute no more.
            return Placement(min(len(self.gpus), most or len(self.gpus)), 1)
        places = sum(gpus // ranks for gpus in self.gpus)
        return Placement(min(places, most or places), ranks)

    def speed(self, dtype: str) -> Speed:
        """The published peaks are for 16-bit numbers."""
        if self.hardware and self.on_cpu:
            return Speed(self.hardware.cores * assumed.CORE_FLOPS, assumed.CPU_BANDWIDTH)
        if not self.kind or dtype == "float32":
            return Speed(UNKNOWN, UNKNOWN)
        gpu = GPUS[self.kind]
        return Speed(gpu.teraflops * 1e12 * assumed.SHARE_OF_PEAK, gpu.bandwidth * 1e9 * assumed.SHARE_OF_PEAK)
