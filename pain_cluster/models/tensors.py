"""Whether a folder's weights are those of the model that its `config.json` describes.

vLLM leaves a projection that the files lack as it found it in memory, and skips a bias that it doesn't expect.
"""

from pathlib import Path

from pain_cluster.errors import Refusal, require
from pain_cluster.models.config_json import CONFIG, ConfigJson, read_config
from pain_cluster.models.families import BODY_AND_HEAD, FAMILIES, UNPREFIXED, Family
from pain_cluster.models.multimodal import text_name
from pain_cluster.models.shape import Shape
from pain_cluster.models.weight_files import FLOATS, Tensor, header, weight_files

_HEAD = "lm_head.weight"
_COMPUTED = "rotary_emb."  # older checkpoints hold these tables, which both libraries make for themselves
_ADVICE = f"Copy or save the model again, or correct its {CONFIG}."


def check_tensors(folder: Path) -> None:
    """The folder must lack no file. Only headers are read."""
    config, shape = read_config(folder), Shape.read(folder)
    files, spares = weight_files(folder)
    found, needed = _tensors(files, shape.family), needed_tensors(config, shape)
    if shape.tied:
        _check_spares(spares, found)
        if _HEAD not in found:
            del needed[_HEAD]
    if config.quantization_config:
        # Each method packs a matrix in its own way, under its module's name. `load_model` checks those parts.
        modules = {name.rpartition(".")[0] for name in found if not name.endswith(".bias")}
        for name in [name for name, size in needed.items() if len(size) == 2 and name.rpartition(".")[0] in modules]:
            del needed[name]
    elif extra := [name for name in found if name.startswith(BODY_AND_HEAD) and name not in needed]:
        raise Refusal(
            f"{found[extra[0]].file} has the tensor {_first(extra)}, for which {CONFIG} has no place. {_ADVICE}"
        )
    if missing := [name for name in needed if name not in found]:
        raise Refusal(f"{folder} lacks the tensor {_first(missing)}, which its {CONFIG} calls for. {_ADVICE}")
    for name, size in needed.items():
        dtype, actual, file = found[name]
        require(dtype in FLOATS, f"{file} holds {name} as {dtype}, but {CONFIG} has no quantization_config.")
        require(actual == size, f"{file} holds {name} with the shape {actual}, not {size}. {_ADVICE}")


def check_for_vllm(folder: Path) -> None:
    """Refuses the sound checkpoints that only transformers loads rightly."""
    config = read_config(folder)
    family = FAMILIES[config.model_type]
    for key, fault in family.vllm_faults.items():
        require(not getattr(config, key), f"{folder / CONFIG} sets {key}, but {fault}. Use engine=reference.")
    for file in weight_files(folder)[0]:
        for name, _ in _loaded(file, family):
            require(
                name.startswith(family.vllm_tensors) or _COMPUTED in name,
                f"{file} has the tensor {name}, which vLLM has no place for. Use engine=reference.",
            )


def needed_tensors(config: ConfigJson, shape: Shape) -> dict[str, list[int]]:
    """The shape of each parameter, by its name in transformers."""
    family, width = shape.family, shape.width
    biased = tuple(f".{name}" for name, key in family.biases.items() if key is None or getattr(config, key))
    needed = {"model.embed_tokens.weight": [shape.vocabulary, width]}
    for module, (outputs, inputs) in shape.projections.items():
        needed[f"{module}.weight"] = [outputs, inputs]
        if module.endswith(biased):
            needed[f"{module}.bias"] = [outputs]
    for block in shape.blocks:
        needed |= {f"{block}.{name}.weight": [shape.sizes[size]] for name, size in family.norms.items()}
    return needed | {"model.norm.weight": [width], _HEAD: [shape.vocabulary, width]}


def _loaded(file: Path, family: Family) -> list[tuple[str, Tensor]]:
    """The tensors that a library is given, by the names under which it gets them."""
    named = ((text_name(stored) if family.wrapper else stored, tensor) for stored, tensor in header(file).items())
    return [(name, tensor) for name, tensor in named if name]


def _tensors(files: list[Path], family: Family) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for file in files:
        for stored, tensor in _loaded(file, family):
            name = f"model.{stored}" if stored.startswith(UNPREFIXED) else stored
            if name in found:
                raise Refusal(f"The tensor {name} is stored twice, in {found[name].file} and in {file}.")
            if _COMPUTED not in name:
                found[name] = tensor
    return found


def _check_spares(spares: list[Path], found: dict[str, Tensor]) -> None:
    """vLLM unties the embeddings if any file in the folder has a head, even one that it then doesn't load."""
    for spare in spares:
        heads = [name for name in header(spare) if name.endswith(_HEAD)]
        require(
            not heads or _HEAD in found,
            f"{spare} is a spare weights file, whose {_HEAD} would mislead vLLM. Move it out of the folder.",
        )


def _first(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
