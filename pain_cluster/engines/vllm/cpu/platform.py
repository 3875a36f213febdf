"""The platform that our plugin gives vLLM when there is no GPU."""

import os
from typing import Any
from unittest import mock

from vllm.platforms.cpu import CpuPlatform

_HERE = "pain_cluster.engines.vllm.cpu"


class TorchCpuPlatform(CpuPlatform):
    # For the few functions that vLLM compiles even in eager mode. Each rank would spend half a minute on their C++.
    simple_compile_backend = "eager"

    @classmethod
    def get_compile_backend(cls) -> str:
        return "inductor"

    @classmethod
    def import_kernels(cls) -> None:
        """The CUDA build has no compiled CPU kernels."""

    @classmethod
    def register_triton_kernel_overrides(cls) -> None:
        """Our worker replaces the kernels instead."""

    @classmethod
    def uses_standalone_cpu_model_runner(cls) -> bool:
        return False

    @classmethod
    def get_attn_backend_cls(cls, *args: Any, **kwargs: Any) -> str:
        return f"{_HERE}.attention.TorchAttentionBackend"

    @classmethod
    def check_and_update_config(cls, vllm_config: Any) -> None:
        compilation, scheduler = vllm_config.compilation_config, vllm_config.scheduler_config
        vllm_config.parallel_config.worker_cls = f"{_HERE}.worker.TorchCpuWorker"
        vllm_config.kernel_config.enable_jit_warmup = False
        compilation.custom_ops = ["none"]
        # The parent would turn off the GPU's compile pipeline and async scheduling, which we want to test here.
        asked = compilation.mode, scheduler.async_scheduling
        # It also refuses x86 without a Triton for CPUs, and preloads libraries into every later child process.
        with mock.patch("vllm.triton_utils.HAS_TRITON", True), mock.patch.dict(os.environ):
            super().check_and_update_config(vllm_config)
        compilation.mode, scheduler.async_scheduling = asked
        compilation.compile_sizes = []
        os.environ["LOCAL_WORLD_SIZE"] = str(vllm_config.parallel_config.tensor_parallel_size)
