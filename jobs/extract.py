"""Builds a model's pain vector from contrast sentences, and picks the layers to extract it at and to steer at.

jobs.launch does this by itself, once, for a model that has no vector.

examples:
  python -m jobs.extract model=custom model.path=HuggingFaceTB/SmolLM2-135M-Instruct to=pain.pt
  python -m jobs.extract 'categories=[B]' to=fear.pt     another direction: fear against the other controls
"""

from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path

from jobs.shared import command
from pain_cluster.errors import require
from pain_cluster.fields import Use, inputs_of, setting
from pain_cluster.inputs.parts import CONTROL_CATEGORIES, PAIN_CATEGORIES
from pain_cluster.outputs import require_apart, require_output
from pain_cluster.running.settings import ModelJobConfig


@dataclass
class DirectionFile:
    file: str | None = setting(None, "a vector in use, which to= replaces only with an equal one", path=Use.INPUT)


@dataclass
class DirectionFiles:
    directions: dict[str, DirectionFile]


@dataclass(kw_only=True)
class ExtractConfig(ModelJobConfig):
    UNUSED = (*ModelJobConfig.UNUSED, "model.adapter", "model.finetune", "materials.pairs")

    design: DirectionFiles
    categories: list[str] = setting(
        list(PAIN_CATEGORIES), "the sentences to contrast", choices=PAIN_CATEGORIES + CONTROL_CATEGORIES, min_length=1
    )
    to: str | None = setting(None, "the .pt file to write; by default one in outputs/", path=Use.OUTPUT)

    def __post_init__(self) -> None:
        require(self.to is None or self.to.endswith(".pt"), "to must end in .pt.")


def checked_output(config: ExtractConfig) -> Path:
    from pain_cluster.models.vectors import is_saved_vector

    to = Path(config.to or f"outputs/{config.model.name}-{'-'.join(config.categories)}.pt").expanduser()
    # A launch trusts each file there to be the vector that its name stands for.
    require_apart("to", to.parent, {"cache": config.cache_folder / "vectors"})
    read = {key: path for key, path in inputs_of(config).items() if key not in _vectors_named(config)}
    require_output("to", to, is_saved_vector, read)
    return to


def _vectors_named(config: ExtractConfig) -> dict[str, Path]:
    """Extraction reads none of them, so one set of settings can both make a vector and use it."""
    return {key: path for key, path in inputs_of(config).items() if key.endswith((".vector", ".file"))}


def extract(config: ExtractConfig) -> None:
    from jobs.shared.model_job import TRANSFORMERS, model_job
    from pain_cluster.models.vectors import read_vector

    to, in_use = checked_output(config), _vectors_named(config)
    # The vector comes from the model before fine-tuning.
    config.model = replace(config.model, vector=None, adapter=None, merge_adapter=False, layer=None)
    facts = {"engine": "plain transformers", "categories": ", ".join(config.categories), "to": str(to)}
    check = methodcaller("check_extraction", config.categories)
    with model_job(config, "extract", facts, ["sentences"], TRANSFORMERS, check) as (model, terminal):
        vector = model.extracted(config.categories)
        for key, file in in_use.items():
            if file.is_file() and file.resolve() == to.resolve():
                same = read_vector(to, model.shape.width).hash == vector.hash
                require(same, f"{to} holds another vector, which {key} uses. Choose another to=, or move it.")
        vector.save(to)
        terminal.say(
            f"Extraction layer {vector.layer}, steering layer {vector.steering_layer}, norm {vector.norm:.4g}."
        )
        terminal.say(f"Saved to {to}. Use it with model.vector=, or as a direction's file.")


if __name__ == "__main__":
    command.run("extract", __doc__, ExtractConfig, "__main__:extract", check=checked_output)
