"""The checks that a node must pass before it downloads a model's weights."""

import os
import shutil
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.errors import NodeFault
from pain_cluster.models.config import DTYPE_BYTES
from pain_cluster.models.unpacking import merged_name
from pain_cluster.running.compile_cache import own_compile_cache
from pain_cluster.running.disk import Weights, disk_fault
from pain_cluster.running.gpu_software import compiler_fault, driver_fault, kernel_fault

SHARED_MEMORY = "/dev/shm"
_MIB = 2**20
# vLLM's ranks talk through rings of ten chunks. It wants room for each ring in turn, and fills them only sparsely.
_CHUNKS, _RANK_CHUNK_MIB, _SCHEDULER_CHUNK_MIB = 10, 24, 16


@dataclass(frozen=True)
class Needs:
    weights: Sequence[Weights]
    device: str
    vllm_ranks: int = 1

    @classmethod
    def of(cls, spec: ModelSpec, engine: EngineConfig, device: str) -> "Needs":
        weights = Weights(spec.source)
        if spec.adapter and spec.merge_adapter:
            name = merged_name(spec.source, spec.adapter, spec.dtype)
            weights = Weights(spec.source, spec.shape.parameters * DTYPE_BYTES[spec.dtype], name)
        return cls([weights], device, (engine.tensor_parallel or 1) if engine.name == "vllm" else 1)


def require_ready(needs: Needs, has_gpu: bool = True) -> None:
    """Names every fault of this node at once. The kernel is left out unless this process has a GPU to itself."""
    faults = [disk_fault(needs.weights), shared_memory_fault(needs.vllm_ranks)]
    # Plain torch runs some of its own operations on a GPU through Triton, so training needs it too.
    software = [driver_fault(), compiler_fault()] if needs.device == "cuda" else []
    try:
        with own_compile_cache() as folder:
            if needs.device == "cuda" and has_gpu and not any(software):
                faults.append(kernel_fault(folder))
    except NodeFault as fault:
        faults.append(str(fault))
    if found := [fault for fault in (*software, *faults) if fault]:
        raise NodeFault(" ".join([f"Node {socket.gethostname()} is not ready.", *found]))


def shared_memory_fault(ranks: int) -> str | None:
    if ranks == 1:
        return None
    scheduler = int(os.environ.get("VLLM_MQ_MAX_CHUNK_BYTES_MB", _SCHEDULER_CHUNK_MIB))
    needed = _CHUNKS * max(scheduler, _RANK_CHUNK_MIB) + 1  # the last is for the chunks' flags
    free = shutil.disk_usage(SHARED_MEMORY).free // _MIB
    if free >= needed:
        return None
    return (
        f"{SHARED_MEMORY} has {free:,} MiB free, and a worker of {ranks} ranks needs at least {needed:,} MiB. "
        "Start the container with `--shm-size=16g` or `--ipc=host`; on Kubernetes, mount an emptyDir with "
        f"`medium: Memory` at {SHARED_MEMORY}."
    )
