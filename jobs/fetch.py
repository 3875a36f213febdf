"""Downloads and checks all that the other commands need for a model, so that they can run offline. It needs no GPU.

examples:
  python -m jobs.fetch model=llama70b
  python -m jobs.fetch model=qwen7b weights=false       all but the model's weights
  python -m jobs.fetch model=qwen3_4b                   with the Saw Test's published files

Then share or copy the two caches that it names, and set HF_HUB_OFFLINE=1 on the machines that are offline.
"""

from dataclasses import dataclass

from jobs.shared import command
from pain_cluster.buttons.materials import ButtonMaterials, ButtonMaterialsConfig
from pain_cluster.errors import require
from pain_cluster.fields import setting
from pain_cluster.running.settings import ModelJobConfig


@dataclass(kw_only=True)
class FetchConfig(ModelJobConfig):
    UNUSED = (*ModelJobConfig.UNUSED, "model.finetune")

    materials: ButtonMaterialsConfig
    weights: bool = setting(True, "whether to fetch the model's weights too")


def fetch(config: FetchConfig) -> None:
    from huggingface_hub.constants import HF_HUB_CACHE

    from jobs.shared.model_job import model_job
    from pain_cluster.running.disk import Weights, disk_fault
    from pain_cluster.running.progress import Timeline
    from pain_cluster.running.weights_download import fetch_weights
    from pain_cluster.saw import materials as saw
    from pain_cluster.saw.config import SawConfig

    facts = {"engine": "none", "train": "nothing yet"}
    saw_files = [saw.SCRIPT, saw.VECTOR] if config.model.name == SawConfig.PUBLISHED_MODEL else []
    if saw_files:
        facts["saw"] = f"the Saw Test's framings and vector from GitHub ({saw.REPOSITORY})"
    # Making the model fetches its configuration, tokenizer, vector and adapter. Ray never starts.
    parts = config.materials.PARTS
    with model_job(config, "fetch", facts, parts, materials=ButtonMaterials(config.materials)) as (model, terminal):
        for part in parts:
            getattr(model.materials, part)
        for pin in saw_files:
            saw.fetch(pin, config.materials.source)
        if config.weights:
            fault = disk_fault([Weights(model.source)])
            require(not fault, str(fault))
            with Timeline(terminal.display).transfer("Fetching the weights") as update:
                for fetched in fetch_weights(model.source):
                    update(*fetched)
                model.source.weights()  # which checks those that were here already
        terminal.say("Fetched and checked" + ("." if config.weights else ", but for the weights."))
        terminal.show({"models": HF_HUB_CACHE, "downloads": str(config.materials.source.folder())})


if __name__ == "__main__":
    command.run("fetch", __doc__, FetchConfig, "__main__:fetch")
