"""What a machine has, and how much of it a model needs."""

import ctypes
import platform
import sys
from typing import NamedTuple

import psutil

from pain_cluster.engines.config import WORKING_BYTES, EngineConfig
from pain_cluster.engines.limits import require_split, split_fault
from pain_cluster.errors import NodeFault, Refusal, require
from pain_cluster.models.config import DTYPE_BYTES
from pain_cluster.models.shape import Shape
from pain_cluster.running.gpu_software import DRIVER, driver_fault

GIB = 2**30
AMPLE_KV_TOKENS, LEAST_KV_TOKENS = 32_768, 4_096  # enough for full batches, and failing that, enough to run


class Hardware(NamedTuple):
    device: str
    name: str
    memory: int  # bytes of one GPU, or of the machine
    cores: int


def gpus_here() -> int:
    """Torch takes seconds to import, and finds no GPU where there is no driver."""
    if "torch" not in sys.modules:
        try:
            ctypes.CDLL(DRIVER)
        except OSError:
            return 0
    import torch

    return torch.cuda.device_count()


def hardware_here(device: str) -> Hardware:
    cores = len(psutil.Process().cpu_affinity() or ())
    if device == "cpu":
        return Hardware(device, platform.machine(), psutil.virtual_memory().total, cores)
    import torch

    try:
        gpu = torch.cuda.get_device_properties(0)
    except (RuntimeError, AssertionError) as error:  # torch asserts if it was built without CUDA
        why = driver_fault() or f"{str(error).strip().splitlines()[0]} See whether `nvidia-smi` shows it."
        raise NodeFault(f"Node {platform.node()} can't use its GPU. {why}") from error
    return Hardware(device, gpu.name, gpu.total_memory, cores)


def ranks_for(shape: Shape, dtype: str, engine: EngineConfig, hardware: Hardware, gpus_a_node: int) -> int:
    """How many ways to split the model within a node: the fewest that hold it, unless the settings say."""
    size, asked = DTYPE_BYTES[dtype], engine.tensor_parallel
    weights = shape.parameters * size
    require_split(shape, engine)
    needs = f"The model's weights take {weights / GIB:.0f} GiB in {dtype}"
    if hardware.device == "cpu":
        has = f"this machine has no GPU and {hardware.memory / GIB:.0f} GiB of memory"
        require(weights < 0.8 * hardware.memory, f"{needs}, and {has}.")
        return asked or 1
    require((asked or 1) <= gpus_a_node, f"engine.tensor_parallel is {asked}, but no node has over {gpus_a_node} GPUs.")
    possible = [n for n in (1, 2, 4, 8, 16) if n <= gpus_a_node and not split_fault(shape, engine, n)]
    choices = [asked] if asked else possible
    for tokens in (engine.kv_tokens,) if engine.kv_tokens else (AMPLE_KV_TOKENS, LEAST_KV_TOKENS):
        for ranks in choices:
            used = weights / ranks + WORKING_BYTES + tokens * shape.kv_numbers(ranks) * size
            if used <= engine.gpu_memory * hardware.memory:
                return ranks
    raise Refusal(
        f"{needs}, which with a KV cache doesn't fit {choices[-1]} × {hardware.name} ({hardware.memory / GIB:.0f} GiB "
        "each). A model is split only within a node, so use nodes with more or larger GPUs."
    )
