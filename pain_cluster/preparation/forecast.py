"""What a run would fetch and train."""

from pathlib import Path

from pain_cluster.inputs import pins
from pain_cluster.inputs.materials import MaterialsConfig
from pain_cluster.models.config import PAPER, TRAIN, ModelConfig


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


def downloads_adapter(model: ModelConfig, materials: MaterialsConfig) -> bool:
    """Whether the paper's adapter is still to fetch. It is the one large download that making a `Model` takes."""
    archive = materials.source.place(pins.ADAPTERS, pins.ADAPTERS_COMMIT, pins.adapter_path(str(model.paper_name)))
    return model.adapter == PAPER and not archive.exists()
