"""What a run would fetch, train and need, worked out with no download and no GPU."""

import re
from pathlib import Path

from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal, require_known
from pain_cluster.materials import pins
from pain_cluster.materials.config import MaterialsConfig
from pain_cluster.models.config import DTYPE_BYTES, PAPER, TRAIN, ModelConfig
from pain_cluster.models.published import SHAPES
from pain_cluster.models.shape import Shape
from pain_cluster.running.hardware import GIB, Hardware, ranks_for

# What CUDA can use of each, in GiB.
GPUS = {"L4": 22, "A10G": 22, "A100-40": 39, "A40": 44, "L40S": 44, "A100": 79, "H100": 79, "H200": 139, "B200": 178}
_USUAL = ("A40", "H100", "H200", "B200")


def shape_offline(model: ModelConfig) -> Shape | None:
    path = str(model.path)
    if Path(path).expanduser().is_dir():
        return Shape.read(Path(path).expanduser())
    if path in SHAPES:
        return SHAPES[path]
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        file = try_to_load_from_cache(path, "config.json", revision=model.revision)
    except errors.HFValidationError as error:
        raise Refusal(f"model.path: {path} is neither a folder nor a name on Hugging Face.") from error
    return Shape.read(Path(file).parent) if isinstance(file, str) else None


def work(model: ModelConfig, materials: MaterialsConfig, parts: list[str]) -> dict[str, str]:
    """Lines for the plan. `parts` are the materials that the command reads, besides any pairs to train on."""
    parts = list(dict.fromkeys(parts + ["pairs"] * (model.adapter == TRAIN)))
    theirs = [part for part in parts if materials.from_paper(part)] + ["vector"] * (model.vector == PAPER)
    fetch = [] if Path(str(model.path)).expanduser().is_dir() else [f"the weights from Hugging Face ({model.path})"]
    if theirs:
        fetch.append(
            f"the paper's {', '.join(theirs)} from {materials.source.checkout or f'GitHub ({pins.REPOSITORY})'}"
        )
    if model.adapter == PAPER:
        fetch.append(f"the adapter from Hugging Face ({pins.ADAPTERS})")
    train = "nothing"
    if model.adapter == TRAIN:
        pairs = materials.pairs or ("the paper's pairs" if materials.from_paper("pairs") else "the built-in pairs")
        train = f"a rank {model.finetune.rank} adapter, {model.finetune.epochs} epoch(s) on {pairs}, unless cached"
    return {"fetch": f"{'; '.join(fetch)}; each unless cached" if fetch else "nothing", "train": train}


def gpus_named(text: str) -> tuple[int, Hardware]:
    """One node's GPUs, from "8xH100", "B200" or "2x48GiB"."""
    match = re.fullmatch(
        r"(?:([1-9][0-9]{0,2}) ?[x×] ?)?(?:([1-9][0-9]{0,3}) ?Gi?B|(.+))", text, re.IGNORECASE | re.DOTALL
    )
    count, size, name = match.groups() if match else (None, None, text)
    if not size:
        require_known("gpus (such as 8xH100, or 2x48GiB)", [name.upper()], GPUS)
    name = f"{size} GiB" if size else name.upper()
    return int(count or 1), Hardware("cuda", name, int(size or GPUS[name]) * GIB, 0)


def fit(model: ModelConfig, engine: EngineConfig, gpus: str | None) -> str:
    """Whether the model fits one node's `gpus`; without them, how many it takes of the usual kinds."""
    shape, dtype = shape_offline(model), model.dtype_on("cuda")
    if shape is None:
        return "not known until the model's config.json is here; `python -m jobs.fetch weights=false` gets it"
    size = f"{shape.parameters * DTYPE_BYTES[dtype] / GIB:.1f} GiB of weights in {dtype}"
    if gpus is not None:
        count, hardware = gpus_named(gpus)
        try:
            ranks = ranks_for(shape, dtype, engine, hardware, count)
        except Refusal as why:
            return f"no. {why}"
        return f"yes: {size} on {count} × {hardware.name}, as {count // ranks} worker(s) of {ranks} GPU(s)"
    takes = []
    for name in _USUAL:
        try:
            takes.append(f"{ranks_for(shape, dtype, engine, gpus_named(name)[1], 8)} × {name}")
        except Refusal:
            continue
    return f"{size}; a worker takes {', or '.join(takes) or 'over 8 GPUs'}. Name yours with gpus=8xH100"
