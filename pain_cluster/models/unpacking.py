"""An adapter's files on the node that loads it, as they came or merged into the model's weights."""

import os
from functools import partial
from pathlib import Path

from pain_cluster.errors import NodeFault, Refusal, refusing, require
from pain_cluster.files import content_hash
from pain_cluster.folders import make_once
from pain_cluster.models.adapter import CONFIG, Adapter
from pain_cluster.models.source import ModelSource

_ADVICE = "Make room on that disk, or set XDG_CACHE_HOME to a folder that you can write."


def node_cache() -> Path:
    """For what each machine can rebuild: unpacked adapters, merged weights and compiled graphs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pain-cluster"


def adapter_folder(adapter: Adapter) -> Path:
    folder = node_cache() / "adapters" / adapter.key
    with refusing("Can't unpack the adapter", Refusal, OSError, advice=_ADVICE, kind=NodeFault):
        return folder if (folder / CONFIG).exists() else adapter.write(folder)


def merged_name(source: ModelSource, adapter: Adapter, dtype: str) -> str:
    return content_hash([source.revision, adapter.key, dtype])


def merged_weights(source: ModelSource, adapter: Adapter, dtype: str) -> Path:
    from safetensors import SafetensorError

    folder = node_cache() / "merged" / merged_name(source, adapter, dtype)
    with refusing(f"Can't merge the adapter into {folder}", OSError, SafetensorError, advice=_ADVICE, kind=NodeFault):
        return make_once(folder, partial(_merge, source, adapter, dtype))


def _merge(source: ModelSource, adapter: Adapter, dtype: str, folder: Path) -> None:
    from pain_cluster.models.weights import load_model

    model = load_model(str(source.weights()), dtype, "cpu", str(adapter_folder(adapter)))
    changes = any(weight.any() for name, weight in model.named_parameters() if "lora_B" in name)
    require(changes, "The adapter is all zeros, so merging it would change nothing.")
    with refusing("Can't merge the adapter", ValueError):
        merged = model.merge_and_unload(safe_merge=True)
    merged.save_pretrained(folder, save_original_format=False)  # The text model of a multimodal one stays alone.
