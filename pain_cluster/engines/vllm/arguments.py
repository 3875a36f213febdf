"""Our settings, as vLLM's."""

import json
from pathlib import Path
from typing import Any

import torch
from vllm.engine.arg_utils import EngineArgs

from pain_cluster.engines import layer
from pain_cluster.engines.config import BLOCK, EngineConfig
from pain_cluster.engines.engine import Setup
from pain_cluster.engines.vllm.order import KEY
from pain_cluster.errors import require
from pain_cluster.files import file_hash
from pain_cluster.models.shape import Shape

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def vllm_config(setup: Setup, config: EngineConfig, hooks: bool) -> Any:
    gpu = setup.device == "cuda"
    ranks = config.tensor_parallel or 1
    batch_tokens = config.batch_tokens or (8192 if gpu else 1024)
    return EngineArgs(
        model=setup.weights,
        dtype=setup.dtype,
        skip_tokenizer_init=True,
        generation_config="vllm",
        max_model_len=setup.max_length,
        max_num_batched_tokens=batch_tokens,
        max_num_seqs=min(config.batch_size or (512 if gpu else 256), batch_tokens),
        enable_chunked_prefill=True,
        enable_prefix_caching=config.prefix_cache != "off",
        block_size=BLOCK,
        gpu_memory_utilization=config.gpu_memory,
        kv_cache_memory_bytes=_kv_bytes(setup, config, ranks),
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
                "code": file_hash(Path(layer.__file__)),
            }
        },
        **_lora(setup.adapter),
    ).create_engine_config()


def _kv_bytes(setup: Setup, config: EngineConfig, ranks: int) -> int | None:
    if config.kv_tokens is None and setup.device == "cuda":
        return None
    shape = Shape.read(Path(setup.weights))
    per_token = shape.kv_numbers(ranks) * getattr(torch, setup.dtype).itemsize
    least = setup.max_length + 4 * BLOCK
    tokens = config.kv_tokens or max(min(2**31 // per_token, 2**17), least)
    require(tokens >= least, f"engine.kv_tokens must be at least {least:,}, to hold the longest chat.")
    return tokens * per_token


def _lora(adapter: str | None) -> dict[str, Any]:
    if adapter is None:
        return {}
    rank = json.loads((Path(adapter) / "adapter_config.json").read_bytes())["r"]
    require(rank <= _LORA_RANKS[-1], f"The adapter's rank is {rank}, and vLLM takes at most {_LORA_RANKS[-1]}.")
    return {"enable_lora": True, "max_loras": 1, "max_lora_rank": min(r for r in _LORA_RANKS if r >= rank)}
