"""From the arguments of `SteeredModel` to an engine that has passed the start-up check."""

import gc
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.engines.config import WORKING_BYTES, EngineConfig
from pain_cluster.engines.engine import Engine
from pain_cluster.engines.interventions import whole_number
from pain_cluster.engines.limits import least_kv_tokens
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.errors import Refusal, require, require_known
from pain_cluster.fields import settings_in
from pain_cluster.models.adapter import Adapter
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.models.config import DTYPE_BYTES, dtype_on
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource
from pain_cluster.models.tokenizer_files import tokenizer_folder
from pain_cluster.models.unpacking import node_cache
from pain_cluster.preparation.expectation import ExpectedCache, expected_numbers, probe_texts
from pain_cluster.running.device import MOST_CPU_PARAMETERS
from pain_cluster.running.gpu_software import why_no_gpu
from pain_cluster.running.hardware import GIB, Hardware, hardware_here, ranks_for
from pain_cluster.running.preflight import Needs, require_ready

_USUAL_LENGTH = 8192  # The KV cache must hold the longest request, and some contexts would take tens of GiB.
_USUAL_KV_BYTES = 8 * GIB


def engine_config(name: str, settings: dict[str, Any]) -> EngineConfig:
    require_known("SteeredModel", settings, [field.name for field in fields(EngineConfig) if field.name != "name"])
    try:
        config = TypeAdapter(EngineConfig).validate_python({"name": name, **settings})
    except ValidationError as error:
        fault = error.errors()[0]
        raise Refusal(f"SteeredModel: {fault['loc'][0]}={fault['input']!r}: {fault['msg']}.") from None
    for key, value, declared, _ in settings_in(config):
        if declared["choices"] and value is not None:
            require_known("engine" if key == "name" else key, [value], declared["choices"])
    return config


def spec_of(
    model: str | os.PathLike[str],
    revision: str | None,
    adapter: str | os.PathLike[str] | None,
    dtype: str,
    device: str,
    max_length: int | None,
) -> ModelSpec:
    """All that can be refused without a device. Its dtype may still be auto."""
    dtype = str(dtype).removeprefix("torch.")
    require_known("dtype", [dtype], ["auto", *DTYPE_BYTES])
    require_known("device", [device], ["auto", "cuda", "cpu"])
    source = ModelSource.find(os.fspath(model), revision)
    files, folder = source.small_files(), None if adapter is None else Path(adapter).expanduser()
    shape = Shape.read(files)
    length = min(shape.context, _USUAL_LENGTH) if max_length is None else whole_number(max_length, "max_length", 2)
    require(length <= shape.context, f"max_length is {length:,}, and the model's context is {shape.context:,}.")
    return ModelSpec(
        source=source,
        shape=shape,
        adapter=Adapter.read(folder, shape) if folder else None,
        chat_format=ChatFormat.load(tokenizer_folder(folder, files), files, DONE_AS_USER),
        merge_adapter=False,
        dtype=dtype,
        # Only the start-up check steers and reads at these two.
        layer=(shape.depth - 1) // 2,
        monitor_layer=shape.depth - 1,
        longest_request=length,
        interventions=True,
    )


def device_for(asked: str, shape: Shape) -> str:
    import torch

    if asked != "cpu" and torch.cuda.is_available():
        return "cuda"
    if asked == "cuda":
        raise Refusal(f"device is cuda, but no GPU was found. {why_no_gpu()}")
    if asked == "auto" and shape.parameters > MOST_CPU_PARAMETERS:
        size = f"{shape.parameters / 1e9:.1f} billion parameters"
        raise Refusal(f'No GPU was found. {why_no_gpu()} A model of {size} runs on a CPU only with device="cpu".')
    return "cpu"


def sharing_the_gpu(config: EngineConfig, spec: ModelSpec, hardware: Hardware) -> EngineConfig:
    """A worker fills its GPU with KV cache. Here a second model may follow, so the cache is modest unless it is set."""
    if hardware.device != "cuda" or config.gpu_memory != EngineConfig.gpu_memory:
        return config
    size, ranks = DTYPE_BYTES[spec.dtype], config.tensor_parallel or 1
    taken, a_token = spec.shape.parameters * size / ranks + WORKING_BYTES, spec.shape.kv_numbers(ranks) * size
    room = min(_USUAL_KV_BYTES, config.gpu_memory * hardware.memory - taken)
    tokens = config.kv_tokens or max(int(room // a_token), least_kv_tokens(spec.max_length))
    return replace(config, kv_tokens=tokens, gpu_memory=min((taken + tokens * a_token) / hardware.memory, 1.0))


def checked_engine(spec: ModelSpec, config: EngineConfig, device: str) -> tuple[Engine, str]:
    """The engine and its dtype."""
    import torch

    spec, hardware = replace(spec, dtype=dtype_on(spec.dtype, device)), hardware_here(device)
    ranks = ranks_for(spec.shape, spec.dtype, config, hardware, torch.cuda.device_count())
    config = sharing_the_gpu(replace(config, tensor_parallel=ranks), spec, hardware)
    require_ready(Needs.of(spec, config, device))
    cache = ExpectedCache(node_cache() / "checks", spec.source.revision, spec.dtype, probe_texts(spec.chat_format))
    if not (expected := cache.read(spec.adapter, spec.layer)):
        expected = expected_numbers(spec, device, cache.texts)
        cache.keep(expected, spec.adapter, spec.layer)
        gc.collect()
        torch.cuda.empty_cache()
    return replace(spec, expected=expected).load(config, device), spec.dtype
