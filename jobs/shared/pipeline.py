"""From plans to finished run folders: check, prepare, run what is missing, merge. Any experiment goes through it."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import astuple
from pathlib import Path
from typing import Any

from actors.cluster import Cluster
from actors.preflight import CheckedCluster, known_device
from actors.standby import Standby
from jobs.shared.checks import check_engine, postpone_if_elsewhere
from jobs.shared.direction_lines import DirectionPrinter, directions_of
from jobs.shared.estimates import show_estimates
from jobs.shared.execution import PreparedRun, Watch, require_whole, run_together
from jobs.shared.terminal import Terminal
from jobs.shared.values import require_limits
from pain_cluster.dry_run import checking, step
from pain_cluster.inputs.downloads import downloads_shown
from pain_cluster.models.unpacking import node_cache
from pain_cluster.outputs import require_writable
from pain_cluster.preparation.compute import Compute, NoCluster
from pain_cluster.preparation.forecast import downloads_adapter
from pain_cluster.preparation.model import Model
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.device import Load
from pain_cluster.running.growing import places_to_grow, tests_left
from pain_cluster.running.plan import Plan, destinations
from pain_cluster.running.resuming import pinned, require_same_model


def run_plans(
    plans: Sequence[Plan],
    terminal: Terminal,
    watch: Watch | None = None,
    gpus: str | None = None,
    nodes: int | None = None,
) -> list[RunFolder]:
    """Gives the finished folders, or none in a dry run. The first plan's `cluster` and `dry_run` hold for all.

    A dry run takes the same checks as a launch, and writes nothing. `gpus` names those of one node, and `nodes`
    their number, for a dry run to plan for.
    """
    config = plans[0].config
    for plan in plans:
        require_limits(plan.config)
    places = places_to_grow(plans, destinations(plans))
    cluster = Cluster(config.cluster, terminal.say, terminal.display)
    device, printer = known_device(cluster, gpus), DirectionPrinter(plans, terminal)
    for plan, place in zip(plans, places, strict=True):
        forecast = Load(plan.config.model, plan.config.engine).forecast(config.cluster, device, gpus)
        facts = plan.config.summary() | forecast | plan.summary() | printer.watch(plan)
        terminal.plan(facts | {"results": place})

    folders = [_folder_at(place, terminal) for place in places]
    stored = [folder for folder, place in zip(folders, places, strict=True) if "://" in place]
    # A store can be read only under its lock, which a dry run doesn't take.
    readable = [None if config.dry_run and folder in stored else folder for folder in folders]
    with ExitStack() as stack:
        stack.callback(cluster.close)
        stack.enter_context(downloads_shown(cluster.timeline.transfer))
        with checking(config.dry_run) as checks:
            for plan, folder in zip(plans, folders, strict=True):
                if folder not in stored:
                    folder.require_identity(_known_identity(plan))
                    require_writable("out", folder.path, "the results")
            # A new folder waits for its lock, so that a mistake leaves none.
            begun = [folder for folder in folders if folder in stored or folder.description_file.exists()]
            if not config.dry_run:
                _hold(plans, folders, begun, stack)
            loads = _loads(plans, readable, terminal)
            left = [tests_left(plan, at) if at else plan.tests for plan, at in zip(plans, readable, strict=True)]
            unfinished = [load for load, tests in zip(loads, left, strict=True) if tests > 0]
            workers = min((plan.config.workers for plan in plans if plan.config.workers), default=None)
            checked = CheckedCluster(cluster, loads, terminal.show, workers)
            large = any(downloads_adapter(plan.config.model, plan.config.materials) for plan in plans)
            if not config.dry_run and (device or large):  # otherwise mistakes are found before the cluster is joined
                checked.admit(unfinished)
            working = [plan for plan, load in zip(plans, loads, strict=True) if load in unfinished]
            with nullcontext() if config.dry_run else cluster.phase("checks", "Checking the model and the experiment"):
                standby = _standby(working[0], cluster) if working and device == "cpu" else None
                compute = NoCluster(device) if config.dry_run else checked
                models = _checked_models(plans, loads, readable, compute, device)
        if config.dry_run:
            terminal.show(checks.summary())
            show_estimates(plans, models, left, cluster, terminal, gpus, nodes)
            return []
        if checks.skipped:  # a large download waits until all else has passed, the nodes included
            checked.check(unfinished)
            models = _checked_models(plans, loads, readable, checked, device)
        _hold(plans, folders, [folder for folder in folders if folder not in begun], stack)
        log = folders[0].path / "launch.log"
        terminal.show({"log": str(log)})
        stack.enter_context(terminal.noise_to(log))
        stack.enter_context(cluster)  # so that it ends while its noise still goes to the log

        for folder, model in zip(folders, models, strict=True):
            require_same_model(folder, revision=model.source.revision, dtype=model.dtype)
        checked.check(unfinished)
        show_estimates(plans, models, left, cluster, terminal)
        by_engine: dict[object, list[PreparedRun]] = defaultdict(list)
        for plan, folder, model in zip(plans, folders, models, strict=True):
            cluster.downloads.expect(model.source, _nodes_for(plan, checked) if plan in working else ())
            study = plan.study(model)
            printer.prepared(plan, model)
            run = PreparedRun(plan, folder, model, study, cluster.timeline.take())
            folder.require_identity(plan.identity)
            by_engine[model.bare_spec().key, astuple(plan.config.engine), plan.config.workers].append(run)
        for runs in by_engine.values():
            cluster.downloads.expect(runs[0].model.source, _nodes_for(runs[0].plan, checked))
            run_together(runs, cluster, terminal, watch, standby)
    require_whole(folders)
    for place in places:
        if "://" in place:
            terminal.say(f"The results are in {place}. The file named below is a copy.")
    return folders


def _standby(plan: Plan, cluster: Cluster) -> Standby | None:
    """The checks that remain spend seconds importing torch, unless that is done. Workers can use that time too."""
    config = plan.config
    if config.dry_run or cluster.config.name != "local" or "torch" in sys.modules:
        return None
    cluster.connect_quietly()
    return Standby(config.engine.name, config.workers) if cluster.connected else None


def _nodes_for(plan: Plan, checked: CheckedCluster) -> list[str]:
    """Those that are sure to get a worker. With fewer workers than nodes, that isn't known until they are placed."""
    nodes = checked.ready_nodes
    return nodes if (plan.config.workers or len(nodes)) >= len(nodes) else []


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


def _loads(plans: Sequence[Plan], folders: Sequence[RunFolder | None], terminal: Terminal) -> list[Load]:
    """One for each plan, at its run's revision. Equal ones are one object, which asks the Hub once."""
    models = pinned([plan.config.model for plan in plans], folders, terminal.say)
    loads = [Load(model, plan.config.engine) for model, plan in zip(models, plans, strict=True)]
    return [loads[loads.index(load)] for load in loads]


def _known_identity(plan: Plan) -> dict[str, Any]:
    """A plan may say what it knows of its identity before `study`, if that is more or less than `identity` holds."""
    return plan.known_identity() if hasattr(plan, "known_identity") else plan.identity


def _checked_models(
    plans: Sequence[Plan],
    loads: Sequence[Load],
    folders: Sequence[RunFolder | None],
    compute: Compute,
    device: str | None,
) -> list[Model]:
    """One for each plan, unless a step was skipped."""
    known: dict[str, Model] = {}
    models = []
    for plan, load, folder in zip(plans, loads, folders, strict=True):
        config = plan.config
        key = repr((load.model, config.materials, config.cache))
        with step("the model and the experiment"):
            postpone_if_elsewhere(config)
            if key not in known:
                known[key] = _model_at(load.model.revision, plan, compute)
            models.append(model := known[key])
            with step("the experiment"):
                plan.check(model)
            check_engine(config.engine, model)
            model.check_cache()
            if folder and folder.description_file.exists():
                require_same_model(folder, **model.known_identity(device))
                folder.require_identity(_known_identity(plan))
            if directions := directions_of(plan):
                directions.tell_known(model)
    return models


def _model_at(revision: str | None, plan: Plan, compute: Compute) -> Model:
    """The settings that are recorded and judged stay as the user gave them."""
    settings = plan.config.model
    given, settings.revision = settings.revision, revision
    try:
        return plan.model(compute)
    finally:
        settings.revision = given
