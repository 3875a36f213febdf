"""Our settings, as vLLM's."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from vllm.config.kernel import IrOpPriorityConfig, KernelConfig
from vllm.engine.arg_utils import EngineArgs

from pain_cluster.engines import layer
from pain_cluster.engines.attention import backend_for
from pain_cluster.engines.config import BLOCK, EngineConfig
from pain_cluster.engines.engine import Setup
from pain_cluster.engines.limits import least_kv_tokens, require_kv_tokens
from pain_cluster.engines.vllm import lora, operator, text_model
from pain_cluster.engines.vllm.request_settings import KEY
from pain_cluster.files import content_hash, file_hash
from pain_cluster.models.adapter import WEIGHTS
from pain_cluster.models.shape import Shape
from pain_cluster.models.tensors import check_for_vllm
from pain_cluster.models.weight_files import header

_FUSED_KERNELS = {operation: ["vllm_c"] for operation in ("rms_norm", "fused_add_rms_norm", "rotary_embedding")}


def vllm_config(setup: Setup, config: EngineConfig, hooks: bool) -> Any:
    settings = engine_arguments(setup, config, hooks).create_engine_config()
    if setup.interventions:
        settings.compilation_config.splitting_ops.append(operator.NAME)
    return settings


def engine_arguments(setup: Setup, config: EngineConfig, hooks: bool) -> Any:
    gpu, shape = setup.device == "cuda", Shape.read(Path(setup.weights))
    check_for_vllm(Path(setup.weights))
    attention = backend_for(config, setup.device, shape, setup.dtype)
    ranks = config.tensor_parallel or 1
    batch_tokens = config.batch_tokens or (8192 if gpu else 1024)
    # A graph of the whole model would hold the interventions of the step in which it was captured.
    graphs = {"cudagraph_mode": "PIECEWISE"} if setup.interventions and gpu else {}
    # vLLM would leave norms and activations for the compiler to fuse, and a step that shares rows isn't compiled.
    fused = gpu and config.shares_rows
    kernels = {"custom_ops": ["all"]} if fused else {}
    return EngineArgs(
        model=setup.weights,
        # Unlike transformers, vLLM would prefer Mistral's consolidated files.
        load_format=text_model.LOAD_FORMAT if shape.family.wrapper else "safetensors",
        config_format="hf",
        hf_overrides=partial(text_model.config_for, shape.family.architecture),
        dtype=setup.dtype,
        skip_tokenizer_init=True,
        generation_config="vllm",
        max_model_len=setup.max_length,
        max_num_batched_tokens=batch_tokens,
        max_num_seqs=min(config.batch_size or (512 if gpu else 256), batch_tokens),
        enable_chunked_prefill=True,
        # Our scheduler keeps the cache, with one table of blocks for all layers, whatever their windows.
        enable_prefix_caching=False,
        disable_hybrid_kv_cache_manager=True,
        block_size=BLOCK,
        gpu_memory_utilization=config.gpu_memory,
        kv_cache_memory_bytes=_kv_bytes(setup, config, shape, ranks),
        attention_backend=attention if gpu else None,
        # These two would bring FlashInfer in by themselves, on any machine that has a CUDA toolkit.
        enable_flashinfer_autotune=attention == "FLASHINFER",
        compilation_config={"pass_config": {"fuse_allreduce_rms": False}, **graphs, **kernels},
        kernel_config=KernelConfig(ir_op_priority=IrOpPriorityConfig(**_FUSED_KERNELS if fused else {})),
        enforce_eager=not (gpu if config.compile is None else config.compile),
        async_scheduling=gpu if config.async_scheduling is None else config.async_scheduling,
        tensor_parallel_size=ranks,
        distributed_executor_backend="mp" if ranks > 1 else "uni",
        worker_extension_cls="pain_cluster.engines.vllm.worker.SteeringExtension",
        # This is in the compile cache's key, and the extension isn't: a graph compiled with other hooks, or with
        # none, would otherwise be loaded and steer wrongly without a sign.
        additional_config={
            KEY: {
                "layer": setup.layer,
                "monitor_layer": setup.monitor_layer,
                "directions": len(setup.directions),
                "hooks": hooks,
                "share_rows": config.shares_rows,
                "code": file_hash(Path(layer.__file__)),
                "interventions": setup.interventions and file_hash(Path(operator.__file__)),
                "adapter": _adapter(setup.adapter),
            }
        },
    )


def _kv_bytes(setup: Setup, config: EngineConfig, shape: Shape, ranks: int) -> int | None:
    if config.kv_tokens is None and setup.device == "cuda":
        return None
    per_token = shape.kv_numbers(ranks) * getattr(torch, setup.dtype).itemsize
    require_kv_tokens(config, setup.max_length - 1, setup.max_length)
    tokens = config.kv_tokens or max(min(2**31 // per_token, 2**17), least_kv_tokens(setup.max_length))
    return tokens * per_token


def _adapter(folder: str | None) -> dict[str, Any] | None:
    """A compiled graph holds the adapter's code, and which projections have factors of what shape."""
    if folder is None:
        return None
    shapes = {name: tensor.shape for name, tensor in header(Path(folder) / WEIGHTS).items()}
    return {"folder": folder, "shapes": content_hash(shapes), "code": file_hash(Path(lora.__file__))}
