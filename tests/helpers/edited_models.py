"""Copies of the conformance models, with a change."""

import json
import shutil

from probes import KIT
from safetensors.torch import load_file, save_file

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
SHARDS = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
ABSENT = object()


def edit_json(file, **changes):
    merged = json.loads(file.read_bytes()) | changes
    file.write_text(json.dumps({key: value for key, value in merged.items() if value is not ABSENT}))


def model_copy(folder, family="llama", change=None, **config):
    """`change` takes and gives the tensors."""
    folder = shutil.copytree(KIT / family / "model", folder / "model", copy_function=shutil.copyfile)
    if config:
        edit_json(folder / "config.json", **config)
    if change:
        save_file(change(load_file(KIT / family / "model" / SINGLE)), folder / SINGLE)
    return folder


def sharded(folder):
    tensors = load_file(folder / SINGLE)
    places = {name: SHARDS[number % 2] for number, name in enumerate(sorted(tensors))}
    for shard in SHARDS:
        save_file({name: tensors[name] for name in tensors if places[name] == shard}, folder / shard)
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}))
    (folder / SINGLE).unlink()
    return folder


def longrope(original, kind="longrope"):
    """The keys of Phi-4-mini's config.json, for heads of the conformance models' size."""
    factors = {"short_factor": [1.0] * 16, "long_factor": [1.0 + 2 * number for number in range(16)]}
    return {
        "max_position_embeddings": 131072,
        "original_max_position_embeddings": original,
        "rope_parameters": ABSENT,
        "rope_scaling": {"type": kind, **factors},
    }
