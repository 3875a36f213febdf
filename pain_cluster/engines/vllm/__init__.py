"""Everything that touches vLLM's internals. Importing this file doesn't import vLLM."""

import gc
import os
from importlib.metadata import version
from typing import TYPE_CHECKING

from pain_cluster.errors import require

if TYPE_CHECKING:
    from pain_cluster.engines.config import EngineConfig
    from pain_cluster.engines.engine import Engine, Setup

VERSION = "0.35.0"
_ON_CPU = "PAIN_CLUSTER_VLLM_ON_CPU"


def cpu_platform() -> str | None:
    """The platform plugin. vLLM calls it in every program, so it does nothing unless `start` asked for it."""
    return "pain_cluster.engines.vllm.cpu.platform.TorchCpuPlatform" if os.environ.get(_ON_CPU) else None


def start(setup: "Setup", config: "EngineConfig", hooks: bool = True) -> "Engine":
    """vLLM reads its environment on import, so it is set first. Only the benchmark leaves out the `hooks`."""
    installed = version("vllm")
    require(installed.split("+")[0] == VERSION, f"The steering layer needs vllm {VERSION}, and this is {installed}.")
    require(setup.device == "cuda" or not config.batch_invariant, "engine.batch_invariant needs a GPU.")
    os.environ.update(
        VLLM_NO_USAGE_STATS="1",
        VLLM_BATCH_INVARIANT=str(int(config.batch_invariant)),
        VLLM_WORKER_MULTIPROC_METHOD="spawn",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",
        # FlashInfer compiles or downloads its kernels at first use, and its all-reduce sums in no fixed order.
        VLLM_ALLREDUCE_USE_FLASHINFER="0",
        VLLM_ALLREDUCE_USE_FLASHINFER_PCIE_IPC="0",
        VLLM_USE_FLASHINFER_SAMPLER="0",
        TRITON_F32_DEFAULT="ieee",  # Triton's attention would round float32 to 11 bits
        # The ranks of one engine are always on one machine.
        VLLM_HOST_IP="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo",
    )
    if setup.interventions:  # This other kind of CUDA graph is not cut at our operator.
        os.environ["VLLM_USE_BREAKABLE_CUDAGRAPH"] = "0"
    if setup.device == "cpu":
        os.environ.update({_ON_CPU: "1", "CUDA_VISIBLE_DEVICES": "", "VLLM_CPU_OMP_THREADS_BIND": "nobind"})
        for skips_plugins in ("VLLM_TARGET_DEVICE", "VLLM_PLUGINS"):
            os.environ.pop(skips_plugins, None)

    gc.disable()  # the import makes millions of objects that stay, and would be searched again and again
    try:
        from pain_cluster.engines.vllm.engine import VllmEngine

        if setup.device == "cpu":
            from pain_cluster.engines.vllm.cpu.registry import register_class_of

            register_class_of(setup.weights)
    finally:
        gc.freeze()
        gc.enable()
    return VllmEngine(setup, config, hooks)
