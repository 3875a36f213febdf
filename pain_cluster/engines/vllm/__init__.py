"""Everything that touches vLLM's internals. Importing this file doesn't import vLLM."""

import gc
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING

from pain_cluster.errors import require

if TYPE_CHECKING:
    from pain_cluster.engines.config import EngineConfig
    from pain_cluster.engines.engine import Engine, Setup

VERSION = "0.35.0"
_ON_CPU = "PAIN_CLUSTER_VLLM_ON_CPU"
# vLLM imports these if it can, which takes seconds. They serve other media, clouds, tracing and GPU kernels.
_UNUSED_ON_CPU = (
    *("scipy", "scipy.signal", "cv2", "torchaudio", "torchcodec", "boto3", "opentelemetry.exporter"),
    *("ml_dtypes", "b12x", "triton_kernels"),
)
# It remembers having found these, and then imports them without asking again.
_KNOWN_TO_TRANSFORMERS = ("scipy", "cv2", "torchaudio", "torchcodec")


def cpu_platform() -> str | None:
    """The platform plugin. vLLM calls it in every program, so it does nothing unless `start` asked for it."""
    if not os.environ.get(_ON_CPU):
        return None
    if multiprocessing.current_process().name.startswith("VllmWorker"):  # This is the first of our code in a rank.
        _hide(_UNUSED_ON_CPU)
        gc.set_threshold(100_000)
    return "pain_cluster.engines.vllm.cpu.platform.TorchCpuPlatform"


def start(setup: "Setup", config: "EngineConfig", hooks: bool = True) -> "Engine":
    """Only the benchmark leaves out the `hooks`."""
    require(setup.device == "cuda" or not config.batch_invariant, "engine.batch_invariant needs a GPU.")
    if setup.interventions:  # This other kind of CUDA graph is not cut at our operator.
        os.environ["VLLM_USE_BREAKABLE_CUDAGRAPH"] = "0"
    import_vllm(setup.device, config.batch_invariant)
    from pain_cluster.engines.vllm.engine import VllmEngine

    if setup.device == "cpu":
        from pain_cluster.engines.vllm.cpu.registry import register_class_of

        with _quick_imports(_UNUSED_ON_CPU):
            register_class_of(setup.weights)
    return VllmEngine(setup, config, hooks)


def import_vllm(device: str, batch_invariant: bool = False) -> None:
    """vLLM reads its environment on import, so it is set first."""
    installed = version("vllm")
    require(installed.split("+")[0] == VERSION, f"The steering layer needs vllm {VERSION}, and this is {installed}.")
    os.environ.update(
        VLLM_NO_USAGE_STATS="1",
        VLLM_BATCH_INVARIANT=str(int(batch_invariant)),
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
    if device == "cpu":
        os.environ.update({_ON_CPU: "1", "CUDA_VISIBLE_DEVICES": "", "VLLM_CPU_OMP_THREADS_BIND": "nobind"})
        # oneDNN and torch would keep the code for 1,024 shapes of product, half a GiB when row counts vary.
        for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(cache, "128")
        for skips_plugins in ("VLLM_TARGET_DEVICE", "VLLM_PLUGINS"):
            os.environ.pop(skips_plugins, None)

    with _quick_imports(_UNUSED_ON_CPU if device == "cpu" else ()):
        import_module(f"{__name__}.engine")
        if device == "cpu":
            import_module(f"{__name__}.cpu.registry")


@contextmanager
def _quick_imports(unused: tuple[str, ...]) -> Iterator[None]:
    """The `unused` modules seem absent within the block, and can be imported again after it."""
    hidden = _hide(unused)
    gc.disable()  # the import makes millions of objects that stay, and would be searched again and again
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]


def _hide(modules: tuple[str, ...]) -> list[str]:
    """Makes importing them fail, unless they are imported already. Gives those that it hid."""
    kept = _KNOWN_TO_TRANSFORMERS if "transformers" in sys.modules else ()
    hidden = [name for name in modules if name not in sys.modules and name not in kept]
    for name in hidden:
        sys.modules[name] = None  # type: ignore[assignment]
    return hidden
