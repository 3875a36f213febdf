"""The GPUs that a plan knows by name."""

import re
from typing import NamedTuple


class GpuKind(NamedTuple):
    memory: int  # GiB that CUDA can use
    teraflops: float  # dense bfloat16, at the peak
    bandwidth: int  # GB/s of its memory


# The rates are NVIDIA's, and for the SXM module where there is a card too.
GPUS = {
    "L4": GpuKind(22, 121, 300),
    "A10G": GpuKind(22, 70, 600),
    "A100-40": GpuKind(39, 312, 1555),
    "A40": GpuKind(44, 150, 696),
    "L40S": GpuKind(44, 362, 864),
    "A100": GpuKind(79, 312, 2039),
    "H100": GpuKind(79, 989, 3350),
    "H200": GpuKind(139, 989, 4800),
    "B200": GpuKind(178, 2250, 7700),
}


def kind_of(name: str) -> str | None:
    """From the driver's name for a GPU, such as "NVIDIA A100-SXM4-40GB". A slice of one has other rates."""
    words = re.split(r"[ -]", name.upper())
    if "A100" in words and {"40", "40GB"} & set(words):
        words = ["A100-40", *words]
    return None if "MIG" in words else next((word for word in words if word in GPUS), None)
