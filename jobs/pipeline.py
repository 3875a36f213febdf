"""From plans to finished run folders: check, prepare, run what is missing, merge. Any experiment goes through it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path
from unittest import mock

from actors.cluster import Cluster
from actors.preflight import CheckedCluster, known_device
from jobs.execution import Run, Watch, require_whole, run_stage
from jobs.terminal import Terminal
from pain_cluster.models.package import node_cache
from pain_cluster.preparation.compute import Compute
from pain_cluster.preparation.forecast import downloads_adapter
from pain_cluster.preparation.model import Model
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.device import Load
from pain_cluster.running.plan import Plan, destinations
from pain_cluster.running.resuming import pinned, require_same_model


def run_plans(
    plans: Sequence[Plan], terminal: Terminal, watch: Watch | None = None, gpus: str | None = None
) -> list[RunFolder]:
    """Gives the finished folders, or none in a dry run. The first plan's `cluster` and `dry_run` hold for all.

    `gpus` names those of one node, for a dry run to plan for.
    """
    config = plans[0].config
    places = destinations(plans)
    cluster = Cluster(config.cluster, terminal.say)
    for plan, place in zip(plans, places, strict=True):
        device = Load(plan.config.model, plan.config.engine).forecast(config.cluster, known_device(cluster, gpus), gpus)
        terminal.plan(plan.config.summary() | device | plan.summary() | {"results": place})
    if config.dry_run:
        return []

    folders = [_folder_at(place, terminal) for place in places]
    with ExitStack() as stack:
        stack.callback(cluster.close)
        # A store's run.json can be read only under its lock. A new folder waits, so that a mistake leaves none.
        begun = [f for f, place in zip(folders, places, strict=True) if "://" in place or f.description_file.exists()]
        _hold(plans, folders, begun, stack)
        loads = _loads(plans, folders, terminal)
        unfinished = [
            load for load, plan, folder in zip(loads, plans, folders, strict=True) if folder.saved().tests < plan.tests
        ]
        checked = CheckedCluster(cluster, loads, terminal.show)
        if any(downloads_adapter(plan.config.model, plan.config.materials) for plan in plans):
            checked.check(unfinished)
        elif known_device(cluster):  # otherwise mistakes in the settings are found before the cluster is joined
            checked.admit(unfinished)
        models = _checked_models(plans, loads, checked)
        _hold(plans, folders, [folder for folder in folders if folder not in begun], stack)
        log = folders[0].path / "launch.log"
        terminal.show({"log": str(log)})
        stack.enter_context(terminal.noise_to(log))
        stack.enter_context(cluster)  # so that it ends while its noise still goes to the log

        for folder, model in zip(folders, models, strict=True):
            require_same_model(folder, revision=model.source.revision, dtype=model.dtype)
        checked.check(unfinished)
        stages: dict[object, list[Run]] = defaultdict(list)
        for plan, folder, model in zip(plans, folders, models, strict=True):
            run = Run(plan, folder, model, plan.study(model))
            folder.require_identity(plan.identity)
            stages[model.bare_package().key, astuple(plan.config.engine), plan.config.workers].append(run)
        for runs in stages.values():
            run_stage(runs, cluster, terminal, watch)
    require_whole(folders)
    for place in places:
        if "://" in place:
            terminal.say(f"The results are in {place}. The file named below is a copy.")
    return folders


def _folder_at(place: str, terminal: Terminal) -> RunFolder:
    if "://" not in place:
        return RunFolder(Path(place).expanduser().resolve())
    from pain_cluster.results.stored_folder import StoredFolder

    return StoredFolder(place, node_cache() / "stored", terminal.say)


def _hold(plans: Sequence[Plan], folders: list[RunFolder], chosen: list[RunFolder], stack: ExitStack) -> None:
    for plan, folder in zip(plans, folders, strict=True):
        if folder in chosen:
            stack.enter_context(folder.locked())
            folder.require_identity(plan.identity)


def _loads(plans: Sequence[Plan], folders: list[RunFolder], terminal: Terminal) -> list[Load]:
    """One for each plan, at its run's revision. Equal ones are one object, which asks the Hub once."""
    models = pinned([plan.config.model for plan in plans], folders, terminal.say)
    loads = [Load(model, plan.config.engine) for model, plan in zip(models, plans, strict=True)]
    return [loads[loads.index(load)] for load in loads]


def _checked_models(plans: Sequence[Plan], loads: Sequence[Load], compute: Compute) -> list[Model]:
    known: dict[str, Model] = {}
    models = []
    for plan, load in zip(plans, loads, strict=True):
        config = plan.config
        key = repr((load.model, config.materials, config.cache))
        if key not in known:
            # Only while the model is found: the settings that are recorded and judged stay as the user gave them.
            with mock.patch.object(config.model, "revision", load.model.revision):
                known[key] = plan.model(compute)
        plan.check(known[key])
        models.append(known[key])
    return models
