"""Trains the LoRA adapter that has a model talk about its own state. The same command again resumes.

jobs.launch does this by itself, once, where model.adapter=train. Both use the same cache.

examples:
  python -m jobs.finetune model=llama8b                   the paper's recipe on the paper's pairs
  python -m jobs.finetune materials.pairs=mine.csv model.finetune.epochs=1 to=my-adapter
"""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from jobs.shared import command
from pain_cluster.errors import require
from pain_cluster.fields import FILLED, Use, inputs_of, setting
from pain_cluster.files import content_hash, write_bytes
from pain_cluster.models.config import TRAIN
from pain_cluster.outputs import json_object, json_with, require_apart, require_output
from pain_cluster.running.settings import ModelJobConfig

_is_record = json_with(("version", "revision", "dtype", "examples", "recipe", "losses"))


@dataclass(kw_only=True)
class FinetuneCommand(ModelJobConfig):
    UNUSED = (*ModelJobConfig.UNUSED, "model.vector", "model.adapter", "materials.sentences")

    to: str | None = setting(None, "a folder for a copy of the adapter", path=Use.OUTPUT, pattern=FILLED)
    workers: int | None = setting(None, "the most that train; by default all GPUs, or one a node without", ge=1)

    def __post_init__(self) -> None:
        self.model = replace(self.model, vector=None, adapter=TRAIN, merge_adapter=False)


def checked_output(config: FinetuneCommand) -> Path | None:
    """An adapter is known as this command's by the record of its training beside it."""
    from pain_cluster.models.adapter import CONFIG, WEIGHTS
    from pain_cluster.preparation.finetune import RECORD

    if not config.to:
        return None
    to, inputs = Path(config.to).expanduser(), inputs_of(config)
    require_apart("to", to, inputs)
    require_output("to", to / RECORD, _is_record, inputs)
    for name in (WEIGHTS, CONFIG):
        require_output("to", to / name, lambda _: (to / RECORD).exists() and _is_record(to / RECORD), inputs)
    _require_made_of(to, recipe=config.model.finetune.recipe())
    return to


def _require_made_of(to: Path, **made_of: object) -> None:
    """Spares training an adapter that could not be saved."""
    from pain_cluster.models.adapter import WEIGHTS
    from pain_cluster.preparation.finetune import RECORD

    if (to / WEIGHTS).exists() and (to / RECORD).exists():
        record = json_object(to / RECORD)
        same = all(record.get(key) == value for key, value in made_of.items())
        require(same, f"{to} holds another adapter, made with other settings. Choose another to=, or move it.")


def finetune(config: FinetuneCommand) -> None:
    from jobs.shared.model_job import TRANSFORMERS, model_job
    from pain_cluster.models.adapter import CONFIG, WEIGHTS
    from pain_cluster.preparation.finetune import RECORD

    to = checked_output(config)
    facts = {"vector": "not needed", "layer": "not needed", "engine": "plain transformers"}
    with model_job(config, "finetune", facts, engine=TRANSFORMERS) as (model, terminal):
        if to:
            _require_made_of(to, dtype=model.dtype, examples=content_hash(model.finetune.examples))
        folder = model.finetune.result(model.cache, model.compute)
        losses = json.loads((folder / RECORD).read_bytes())["losses"]
        tenth = math.ceil(len(losses) / 10)
        terminal.say(
            f"Mean loss: {fmean(losses[:tenth]):.3f} in the first tenth of the {len(losses)} steps, "
            f"{fmean(losses[-tenth:]):.3f} in the last."
        )
        if to:
            free = not (to / WEIGHTS).exists() or (to / WEIGHTS).read_bytes() == (folder / WEIGHTS).read_bytes()
            require(free, f"{to} holds another adapter. Choose another to=; the new one is cached in {folder}.")
            for name in (RECORD, WEIGHTS, CONFIG):  # With the record first, half a copy is known as ours.
                write_bytes(to / name, (folder / name).read_bytes())
            folder = to
        terminal.say(f"Saved in {folder}. Use it with model.adapter={folder}, or with model.adapter=train.")


if __name__ == "__main__":
    command.run("finetune", __doc__, FinetuneCommand, "__main__:finetune", check=checked_output)
