"""Which files hold a model's weights, and what their headers say is in them."""

from pathlib import Path
from typing import NamedTuple

from pain_cluster.errors import NodeFault, refusing, require
from pain_cluster.models.config_json import CONFIG, read_config, read_unmarked
from pain_cluster.records import layout

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
_INDEX = layout({"weight_map": {str: str}, "metadata": dict})  # Transformers fails without the second.
FLOATS = ("F16", "BF16", "F32", "F64")


class Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    file: Path


def header(file: Path) -> dict[str, Tensor]:
    """It reads none of the values, but notices a file that is not as long as its header says."""
    from safetensors import SafetensorError, safe_open

    damaged = f"{file} is damaged, cut short or not safetensors"
    parsing = refusing(damaged, SafetensorError, advice="Copy or fetch it again.", kind=NodeFault)
    with refusing(f"Can't read {file}", kind=NodeFault), parsing:
        file.open("rb").close()  # safetensors reports any failure to open as a missing file
        with safe_open(file, "np") as tensors:
            slices = {name: tensors.get_slice(name) for name in tensors.keys()}  # noqa: SIM118
            return {name: Tensor(part.get_dtype(), part.get_shape(), file) for name, part in slices.items()}


def lacking(folder: Path) -> str | None:
    """The first file that a whole model has and the folder doesn't, as after a copy or a download that was cut."""
    weights = sorted(folder.glob("*.safetensors"))
    for file in (folder / CONFIG, folder / INDEX, *weights):
        if file.is_symlink() and not file.exists():
            return f"{file.name}, only a link to {file.readlink()}, which does not exist"
    if not (folder / CONFIG).is_file():
        return CONFIG
    if not (folder / INDEX).exists() and not (folder / SINGLE).is_file():
        if any("-of-" in file.name for file in weights):
            return INDEX
        return f"{SINGLE}, though it has {weights[0].name}" if weights else "weights in safetensors files"
    absent = _listed(folder) - {file.name for file in weights if file.is_file()}
    return f"{min(absent)}, which its {INDEX} lists" if absent else None


def _listed(folder: Path) -> set[str]:
    index = folder / INDEX
    return set(read_unmarked(_INDEX, index)["weight_map"].values()) if index.exists() else {SINGLE}


def weight_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files that both transformers and vLLM load, and the spare ones that neither does.

    Transformers prefers model.safetensors to the index. vLLM goes by the index, and without one loads all that it sees.
    """
    require(
        not (folder / "adapter_config.json").exists(),
        f"{folder} holds an adapter beside its weights, which transformers would add and vLLM would not. Move "
        "adapter_config.json and adapter_model.* to a folder of their own, and name that in model.adapter to use it.",
    )
    listed, indexed = _listed(folder), (folder / INDEX).exists()
    require(
        read_config(folder).transformers_weights in (None, INDEX if indexed else SINGLE),
        f"{folder / CONFIG} names other weights in transformers_weights than vLLM would load. Remove that key.",
    )
    spares = [file for file in sorted(folder.glob("*.safetensors")) if file.name not in listed]
    for spare in spares:
        require(
            spare.name != SINGLE,
            f"{folder} has two sets of weights: transformers would load {SINGLE}, and vLLM the files in {INDEX}. "
            "Move one of those two files out of the folder.",
        )
        require(
            indexed or spare.name.startswith("."),
            f"{spare} is a spare weights file, which vLLM would load with {SINGLE}. Move it out of the folder.",
        )
    return [folder / name for name in sorted(listed)], spares
