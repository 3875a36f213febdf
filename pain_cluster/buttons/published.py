"""Whether a run's settings are the published ones, so that its numbers may stand beside theirs."""

from dataclasses import replace

from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.design import paper_design
from pain_cluster.models.config import TRAIN
from pain_cluster.models.published import published_model

_FILE_KEYS = ("path", "revision", "vector", "adapter")
_MODEL_KEYS = (*_FILE_KEYS, "merge_adapter", "layer", "monitor_layer", "dtype", "draw_stride")


def departures(config: ButtonsConfig) -> list[str]:
    """The settings that differ from the paper's, or the replication's. Running fewer or more tests is not one."""
    model, materials, published = config.model, config.materials, published_model(config.model.paper_name)
    if published is None:
        return ["model"]
    parts = ["chats", "wording"] + ["pairs"] * (model.adapter == TRAIN)
    same = {
        **{f"model.{key}": getattr(model, key) == getattr(published, key) for key in _MODEL_KEYS},
        "model.finetune": model.adapter != TRAIN or model.finetune.recipe() == published.finetune.recipe(),
        "strength": config.strength == published.strength,
        "materials": materials.name == "paper",
        **{f"materials.{part}": not getattr(materials, part) for part in parts},
        "materials.source.hashes": not materials.source.hashes,
        "grid.cross": not config.grid.cross,
        **{f"protocol.{key}": False for key in config.protocol.changes()},
        **_same_design(config),
    }
    return [key for key, is_same in same.items() if not is_same]


def _same_design(config: ButtonsConfig) -> dict[str, bool]:
    design, paper = config.design, paper_design()
    same = {f"design.{key}": getattr(design, key) == getattr(paper, key) for key in ("names", "random_seeds")}
    directions = [name for arm in config.grid.arms if (name := design.arms[arm].direction) in design.directions]
    for part, used in (("arms", config.grid.arms), ("pairs", config.grid.pairs), ("directions", directions)):
        for name in used:
            ours, theirs = getattr(design, part)[name], getattr(paper, part).get(name)
            label = {"label": ours.label} if hasattr(ours, "label") else {}
            same[f"design.{part}.{name}"] = theirs is not None and ours == replace(theirs, **label)
    return same


def standing(config: ButtonsConfig) -> str:
    """What a finished run's numbers are, in a sentence."""
    materials, differing = config.materials, departures(config)
    if not differing:
        return "The model's settings and the materials are the published ones."
    if materials.name == "builtin" and not (materials.chats or materials.wording):
        return "This is a demonstration on built-in materials, and not the paper's result."
    if differing == ["model"]:
        return f"This is not the paper's result: its model is not one of the paper's. Materials: {materials.summary()}."
    return f"This is not the paper's result: it differs in {', '.join(differing)}. Materials: {materials.summary()}."
