"""What vLLM would be told on a GPU, and what its own code makes of that."""

import sys
from dataclasses import replace
from types import ModuleType

import pytest
import torch
from probes import engine_of, setup_of

from jobs.shared.values import validated
from pain_cluster.engines.attention import backend_for
from pain_cluster.engines.config import BLOCK, EngineConfig
from pain_cluster.errors import Refusal
from pain_cluster.models.published import SHAPES
from pain_cluster.models.shape import Shape

GEMMA, LLAMA = SHAPES["google/gemma-2-9b-it"], SHAPES["meta-llama/Llama-3.1-70B-Instruct"]
# The presets that are not the paper's: smollm360m, llama3b, phi4mini and qwen3_4b.
OTHERS = [
    Shape("llama", 32, 960, 2560, 15, 5, 64, 49152, 8192, True),
    Shape("llama", 28, 3072, 8192, 24, 8, 128, 128256, 131072, True),
    Shape("phi3", 32, 3072, 8192, 24, 8, 128, 200064, 131072, True),
    Shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, 40960, True),
]


@pytest.fixture(scope="module")
def gpu_arguments():
    with engine_of(setup_of("gemma2")):  # vLLM is imported as the product imports it
        from pain_cluster.engines.vllm.arguments import engine_arguments

    def gpu_arguments(family, **config):
        return engine_arguments(setup_of(family, device="cuda", dtype="bfloat16"), EngineConfig(**config), hooks=True)

    return gpu_arguments


@pytest.mark.parametrize("major", [10, 9], ids=["SM100", "SM90"])
def test_vllms_selector_accepts_the_default_for_every_preset(gpu_arguments, major, monkeypatch):
    # vLLM's compiled kernels can't be imported without a driver, and the selector calls none of them.
    monkeypatch.setitem(sys.modules, "vllm._C_stable_libtorch", ModuleType("kernels"))
    from vllm.platforms.cuda import CudaPlatformBase
    from vllm.platforms.interface import DeviceCapability
    from vllm.v1.attention.backends.registry import AttentionBackendEnum
    from vllm.v1.attention.selector import AttentionSelectorConfig

    class Gpu(CudaPlatformBase):
        @classmethod
        def get_device_capability(cls, device_id=0):
            return DeviceCapability(major, 0)

    def selected(shape, dtype, **needs):
        backend = AttentionBackendEnum[backend_for(EngineConfig(), "cuda", shape, dtype)]
        layer = AttentionSelectorConfig(shape.head_size, getattr(torch, dtype), "auto", BLOCK, **needs)
        return Gpu.get_attn_backend_cls(backend, layer, shape.heads)

    for shape in [*SHAPES.values(), *OTHERS]:
        for dtype in ("bfloat16", "float16", "float32"):
            for needs in ({}, {"has_sliding_window": True, "use_batch_invariant": True}):
                assert selected(shape, dtype, **needs).endswith(".TritonAttentionBackend")
    with pytest.raises(ValueError, match="head_size not supported"):
        selected(replace(LLAMA, head_size=16), "bfloat16")


def test_vllm_is_given_the_backend_and_nothing_that_would_bring_in_flashinfer_or_punica(gpu_arguments):
    arguments = gpu_arguments("llama", tensor_parallel=2)
    assert arguments.attention_backend == "TRITON_ATTN"
    assert arguments.compilation_config.pass_config.fuse_allreduce_rms is False
    assert arguments.enable_flashinfer_autotune is False
    assert not arguments.enable_lora
    from vllm import envs

    for name in ("ALLREDUCE_USE_FLASHINFER", "ALLREDUCE_USE_FLASHINFER_PCIE_IPC", "USE_FLASHINFER_SAMPLER"):
        assert getattr(envs, f"VLLM_{name}") is False
    assert gpu_arguments("llama", attention="flash_attn").attention_backend == "FLASH_ATTN"
    with pytest.raises(Refusal, match="would drop the soft cap"):
        gpu_arguments("gemma2", attention="FLASHINFER")


@pytest.mark.parametrize(
    ("settings", "device", "shape", "dtype", "message"),
    [
        ({"attention": "FLASHINFER"}, "cuda", GEMMA, "bfloat16", "would drop the soft cap"),
        ({"attention": "FLEX_ATTENTION"}, "cuda", GEMMA, "bfloat16", "would drop the soft cap"),
        ({"attention": "FLASH_ATTN"}, "cuda", LLAMA, "float32", "can't run in float32"),
        ({"attention": "TRITON_ATTN"}, "cpu", LLAMA, "float32", "needs a GPU"),
        ({"attention": "TRITON"}, "cuda", LLAMA, "bfloat16", "Did you mean 'TRITON_ATTN'"),
        ({"attention": "FLASH_ATTN", "name": "reference"}, "cuda", LLAMA, "bfloat16", "needs engine=vllm"),
    ],
)
def test_a_backend_that_does_not_suit_is_refused(settings, device, shape, dtype, message):
    with pytest.raises(Refusal, match=message):
        backend_for(validated(EngineConfig, settings), device, shape, dtype)
