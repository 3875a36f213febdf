"""Builds a direction from contrast sentences, picks its layers, and checks it against shuffled labels.

By default it is the model's pain vector, which jobs.launch builds by itself, once, for a model that has none.

examples:
  python -m jobs.extract model=custom model.path=HuggingFaceTB/SmolLM2-135M-Instruct to=pain.pt
  python -m jobs.extract 'categories=[B]' to=fear.pt     another direction: fear against the other controls
  python -m jobs.extract sentences=mine.csv 'categories=[bored]' to=boredom.pt
                                                         your own, from a table of label and text
  python -m jobs.extract layer=12                        at that layer, instead of the best one
  python -m jobs.extract direction=fear                  one of design.directions, as a launch extracts it
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from jobs.shared import command
from pain_cluster.errors import require, require_known
from pain_cluster.fields import FILLED, Use, inputs_of, setting
from pain_cluster.files import write_bytes, write_json
from pain_cluster.inputs.parts import PAIN_CATEGORIES
from pain_cluster.outputs import json_with, require_apart, require_output
from pain_cluster.preparation.directions import PAIN, DirectionSource, require_directions
from pain_cluster.running.settings import ModelJobConfig

REPORT, CHARTS = "report.json", ("auc.png", "auc.svg")


@dataclass
class DirectionSources:
    directions: dict[str, DirectionSource]


@dataclass(kw_only=True)
class ExtractConfig(ModelJobConfig):
    UNUSED = (
        *ModelJobConfig.UNUSED,
        *(
            "model.adapter",
            "model.finetune",
            "model.licence",
            "materials.pairs",
            "materials.source.hub",
        ),
    )

    design: DirectionSources
    sentences: str | None = setting(None, "a file of sentences in place of materials.sentences", path=Use.INPUT)
    categories: list[str] = setting(list(PAIN_CATEGORIES), "the labels of the sentences to set apart", min_length=1)
    controls: list[str] | None = setting(None, "the labels to set those against; by default the others", min_length=1)
    layer: int | None = setting(None, "where to extract it; by default where its held-out AUC is best", ge=0)
    direction: str | None = setting(None, "one of design.directions, in place of sentences, categories and controls")
    to: str | None = setting(None, "the .pt file to write; by default one in outputs/", path=Use.OUTPUT)
    report: str | None = setting(None, "the report's folder; by default beside to=", path=Use.OUTPUT, pattern=FILLED)

    def __post_init__(self) -> None:
        require(self.to is None or self.to.endswith(".pt"), "to must end in .pt.")
        if self.direction is not None:
            extracted = {name: source for name, source in self.design.directions.items() if source.categories}
            require(extracted, "direction is given, but none of design.directions has categories to extract.")
            require_known("direction", [self.direction], extracted)
            require_directions({self.direction: extracted[self.direction]})
            alone = not (self.sentences or self.controls) and tuple(self.categories) == PAIN_CATEGORIES
            require(alone, "Give either direction, or sentences, categories and controls.")
        if self.to and not self.report:  # A submitted job fetches only outputs/ and the paths in its settings.
            self.report = _report_beside(self.to)

    @property
    def source(self) -> DirectionSource:
        if self.direction is None:
            parts = ("sentences", "categories", "controls", "layer")
            return DirectionSource(**{part: getattr(self, part) for part in parts})
        named = self.design.directions[self.direction]
        return named if self.layer is None else replace(named, layer=self.layer)

    @property
    def at_pain_layer(self) -> bool:
        return self.direction is not None and self.source.at_pain_layer


def _report_beside(to: str) -> str:
    return f"{to.removesuffix('.pt')}-report"


def checked_output(config: ExtractConfig) -> tuple[Path, Path]:
    """The vector's file and the report's folder."""
    from pain_cluster.models.vectors import is_saved_vector

    # Labels are the user's text, and may hold slashes.
    name = re.sub(r"[^\w+-]+", "_", config.direction or "-".join(config.categories))[:30]
    name += "" if config.layer is None else f"-layer{config.layer}"
    to = Path(config.to or f"outputs/{config.model.name}-{name}.pt").expanduser()
    # A launch trusts each file there to be the vector that its name stands for.
    require_apart("to", to.parent, {"cache": config.cache_folder / "vectors"})
    read = {key: path for key, path in inputs_of(config).items() if key not in _vectors_named(config)}
    require_output("to", to, is_saved_vector, read)
    folder, is_report = Path(config.report or _report_beside(str(to))).expanduser(), json_with(("auc", "near_chance"))
    require_apart("report", folder, {"to": to})
    for file in (REPORT, *CHARTS):  # The charts are known as this command's by the report beside them.
        require_output(
            "report", folder / file, lambda _: (folder / REPORT).is_file() and is_report(folder / REPORT), read
        )
    return to, folder


def _vectors_named(config: ExtractConfig) -> dict[str, Path]:
    """Extraction needs none of them, so one set of settings can both make a vector and use it."""
    return {key: path for key, path in inputs_of(config).items() if key.endswith((".vector", ".file"))}


def _layer_line(config: ExtractConfig) -> str:
    if (layer := config.source.layer) is not None:
        line = f"extracted at {layer}"
    else:
        rule = "at the pain vector's" if config.at_pain_layer else "where the held-out AUC is best"
        line = f"extracted {rule}, unless you give layer="
    unused = f"; model.layer={config.model.layer} is where a launch steers, and has no effect here"
    return line if config.model.layer is None else line + unused


def extract(config: ExtractConfig) -> None:
    from jobs.shared.model_job import TRANSFORMERS, model_job
    from pain_cluster.models.vectors import read_vector
    from pain_cluster.preparation.checked_extraction import CheckedExtraction

    (to, folder), in_use, source = checked_output(config), _vectors_named(config), config.source
    is_pain = source == DirectionSource(categories=list(PAIN_CATEGORIES), layer=source.layer)
    name = config.direction or (PAIN if is_pain else "+".join(config.categories))
    job = CheckedExtraction(name, source, config.at_pain_layer, config.model, config.design.directions, to)
    facts = {"vector": source.origin(), "layer": _layer_line(config), "engine": "plain transformers", "to": str(to)}
    # The vector comes from the model before fine-tuning.
    bare = replace(config.model, vector=None, entry=None, adapter=None, merge_adapter=False, layer=None)
    parts = [] if source.sentences else ["sentences"]
    with model_job(replace(config, model=bare), "extract", facts, parts, TRANSFORMERS, job.check) as (model, terminal):
        from pain_cluster.stats.direction_chart import auc_chart  # only now, since importing Matplotlib writes a cache

        report = job.run(model, terminal.say)
        vector = report.vector
        for key, file in in_use.items():
            if file.is_file() and file.resolve() == to.resolve():
                same = read_vector(to, model.shape.width).hash == vector.hash
                require(same, f"{to} holds another vector, which {key} uses. Choose another to=, or move it.")
        vector.save(to)
        write_json(folder / REPORT, report.record())
        for kind, image in auc_chart(report).images.items():
            write_bytes(folder / f"auc.{kind}", image)
        terminal.say(
            f"Extraction layer {vector.layer}, steering layer {vector.steering_layer}, norm {vector.norm:.4g}."
        )
        terminal.show(report.gist() | {"report": f"{folder / REPORT} and {folder / CHARTS[0]}"})
        if report.separation and report.separation.near_chance:
            terminal.warn(report.separation.warning(name))
        terminal.say(f"Saved to {to}. Use it with model.vector=, or as a direction's file.")


if __name__ == "__main__":
    command.run("extract", __doc__, ExtractConfig, "__main__:extract", check=checked_output)
