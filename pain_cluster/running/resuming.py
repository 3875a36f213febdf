"""Keeps a run on the model that it began with, whatever has been committed to the Hub or corrected here since."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pain_cluster.dry_run import step
from pain_cluster.errors import Refusal, require
from pain_cluster.models.config import ModelConfig
from pain_cluster.models.config_json import read_config
from pain_cluster.models.source import ModelSource
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.settings import Place, model_at


def pinned(
    models: Sequence[ModelConfig],
    folders: Sequence[RunFolder | None],
    places: Sequence[Place],
    say: Callable[[str], None],
) -> list[ModelConfig]:
    """Copies, at the commits in their folders. A point of a sweep that hasn't begun follows those that have."""
    commits = list(map(_commit_in, folders, places, models))
    begun = [(model, commit) for model, commit in zip(models, commits, strict=True) if commit]
    for path, commit in dict.fromkeys((str(model.path), commit) for model, commit in begun):
        say(f"{path} stays at the revision in run.json, {commit}.")
        try:
            with step("the model's files"):
                ModelSource.find(path, commit)
        except Refusal as refusal:
            raise Refusal(
                f"{refusal} This run needs what `python -m jobs.fetch` gets with model.revision={commit}. "
                "For another revision, choose another out=."
            ) from refusal
    shared = {(model.path, model.revision): commit for model, commit in begun}
    return [
        replace(model, revision=commit or shared.get((model.path, model.revision), model.revision))
        for model, commit in zip(models, commits, strict=True)
    ]


def _commit_in(folder: RunFolder | None, place: Place, model: ModelConfig) -> str | None:
    """None if the settings ask for another model or revision than they did then."""
    if not folder or not folder.description_file.exists() or Path(str(model.path)).expanduser().is_dir():
        return None
    description = folder.description()
    settings, identity = (model_at(place, description[part]) for part in ("settings", "identity"))
    same = settings.get("path") == model.path and model.revision in (None, settings.get("revision"))
    return identity.get("revision") if same else None


def require_same_model(folder: RunFolder, place: Place, **facts: Any) -> None:
    """Compares some of the model's identity, before the vector and the adapter are made that complete it."""
    if folder.description_file.exists():
        then, entry = model_at(place, folder.description()["identity"]), ".".join([*place, "model"])
        folder.require_identity({entry: {key: value for key, value in facts.items() if key in then}})


def require_same_rotation(folder: RunFolder, model_files: Path, longest_request: int) -> None:
    """For vLLM. The first release gave it a longrope model's long factors once a test came near the short context."""
    config = read_config(model_files)
    if config.longrope and longest_request >= config.context and folder.description_file.exists():
        description = folder.description()
        require(
            description["format_version"] > 1 and not description["version_1_files"],
            f"{folder.path} was begun by a release that ran this model with the rotary factors for long chats, "
            "so its numbers are slightly wrong and can't be added to. Choose another out=.",
        )
