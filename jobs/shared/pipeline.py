"""From plans to finished run folders: check, prepare, run what is missing, merge. Any experiment goes through it."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, cast

from actors.cluster import Cluster
from actors.preflight import CheckedCluster, known_device
from actors.standby import Standby
from jobs.shared.checks import check_engine, postpone_if_elsewhere
from jobs.shared.direction_lines import DirectionPrinter, directions_of
from jobs.shared.estimates import show_estimates
from jobs.shared.execution import PreparedRun, Watch, require_whole, run_together
from jobs.shared.points import point_names, swept_values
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
from pain_cluster.running.multi_model import MultiModelPlan, parts_of
from pain_cluster.running.plan import ModelPlan, Plan, RunPlan, destinations
from pain_cluster.running.resuming import pinned, require_same_model
from pain_cluster.running.settings import Place


@dataclass
class _Part:
    """One model of one plan, with what becomes known of it."""

    run: int  # the number of its plan
    place: Place
    plan: ModelPlan
    load: Load = field(init=False)
    model: Model = field(init=False)  # It stays unset if a dry run skips that step.


def run_plans(
    plans: Sequence[RunPlan],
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
    parts = [_Part(i, place, part) for i, plan in enumerate(plans) for place, part in parts_of(plan).items()]
    for part in parts:
        require_limits(part.plan.config)
    places = places_to_grow(plans, destinations(plans))
    cluster = Cluster(config.cluster, terminal.say, terminal.display)
    device, printer = known_device(cluster, gpus), DirectionPrinter([part.plan for part in parts], terminal)
    points = [plan.config for plan in plans]
    for plan, place, point in zip(plans, places, point_names(points), strict=True):
        forecast, directions = dict[str, str](), dict[str, str]()
        for each in parts_of(plan).values():
            for key, line in Load(each.config.model, each.config.engine).forecast(config.cluster, device, gpus).items():
                forecast[key] = max(forecast.get(key, ""), line, key=len)  # The longer one has a warning.
            directions |= printer.watch(each)
        terminal.plan(plan.config.summary() | forecast | plan.summary() | directions | {"results": place}, point)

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
            _pin(parts, readable, terminal)
            left = [tests_left(plan, at) if at else plan.tests for plan, at in zip(plans, readable, strict=True)]
            unfinished = [part.load for part in parts if left[part.run] > 0]
            workers = min((plan.config.workers for plan in plans if plan.config.workers), default=None)
            checked = CheckedCluster(cluster, [part.load for part in parts], terminal.show, workers)
            large = any(downloads_adapter(part.plan.config.model, part.plan.config.materials) for part in parts)
            if not config.dry_run and (device or large):  # otherwise mistakes are found before the cluster is joined
                checked.admit(unfinished)
            working = [plans[part.run] for part in parts if part.load in unfinished]
            with nullcontext() if config.dry_run else cluster.phase("checks", "Checking the model and the experiment"):
                standby = _standby(working[0], cluster) if working and device == "cpu" else None
                _check(plans, parts, readable, NoCluster(device) if config.dry_run else checked, device)
        if config.dry_run:
            terminal.show(checks.summary())
            show_estimates(plans, _models(plans, parts), left, cluster, terminal, gpus, nodes)
            return []
        if checks.skipped:  # a large download waits until all else has passed, the nodes included
            checked.check(unfinished)
            _check(plans, parts, readable, checked, device)
        _hold(plans, folders, [folder for folder in folders if folder not in begun], stack)
        log = folders[0].path / "launch.log"
        terminal.show({"log": str(log)})
        stack.enter_context(terminal.noise_to(log))
        stack.enter_context(cluster)  # so that it ends while its noise still goes to the log

        for part in parts:
            facts = {"revision": part.model.source.revision, "dtype": part.model.dtype}
            require_same_model(folders[part.run], part.place, **facts)
        checked.check(unfinished)
        show_estimates(plans, _models(plans, parts), left, cluster, terminal)
        by_engine: dict[object, list[PreparedRun]] = defaultdict(list)
        for plan, folder, models, swept in zip(
            plans, folders, _models(plans, parts), swept_values(points), strict=True
        ):
            nodes_to_fill = _nodes_for(plan, checked) if plan in working else ()
            cluster.downloads.expect(*(model.source for model in models), later_nodes=nodes_to_fill)
            study = plan.study(models) if isinstance(plan, MultiModelPlan) else cast(Plan, plan).study(*models)
            for each, model in zip(parts_of(plan).values(), models, strict=True):
                printer.prepared(each, model)
            run = PreparedRun(plan, folder, models, study, cluster.timeline.take(), swept)
            folder.require_identity(plan.identity)
            by_engine[run.spec(Model.bare_spec).key, astuple(plan.config.engine), plan.config.workers].append(run)
        for runs in by_engine.values():
            sources = [model.source for model in runs[0].models]
            cluster.downloads.expect(*sources, later_nodes=_nodes_for(runs[0].plan, checked))
            run_together(runs, cluster, terminal, watch, standby)
    require_whole(folders)
    for place in places:
        if "://" in place:
            terminal.say(f"The results are in {place}. The file named below is a copy.")
    return folders


def _standby(plan: RunPlan, cluster: Cluster) -> Standby | None:
    """The checks that remain spend seconds importing torch, unless that is done. Workers can use that time too."""
    config = plan.config
    if isinstance(plan, MultiModelPlan):  # Its workers host no engine themselves.
        return None
    if config.dry_run or cluster.config.name != "local" or "torch" in sys.modules:
        return None
    cluster.connect_quietly()
    return Standby(config.engine.name, config.workers) if cluster.connected else None


def _nodes_for(plan: RunPlan, checked: CheckedCluster) -> list[str]:
    """Those that are sure to get a worker. With fewer workers than nodes, that isn't known until they are placed."""
    nodes = checked.ready_nodes
    return nodes if (plan.config.workers or len(nodes)) >= len(nodes) else []


def _folder_at(place: str, terminal: Terminal) -> RunFolder:
    if "://" not in place:
        return RunFolder(Path(place).expanduser().resolve())
    from pain_cluster.results.stored_folder import StoredFolder

    return StoredFolder(place, node_cache() / "stored", terminal.say)


def _hold(plans: Sequence[RunPlan], folders: list[RunFolder], chosen: list[RunFolder], stack: ExitStack) -> None:
    for plan, folder in zip(plans, folders, strict=True):
        if folder in chosen:
            stack.enter_context(folder.locked())
            folder.require_identity(plan.identity)


def _pin(parts: Sequence[_Part], folders: Sequence[RunFolder | None], terminal: Terminal) -> None:
    """Gives each part its load, at its run's revision. Equal ones are one object, which asks the Hub once."""
    configs, places = [part.plan.config for part in parts], [part.place for part in parts]
    models = pinned([config.model for config in configs], [folders[part.run] for part in parts], places, terminal.say)
    loads = [Load(model, config.engine) for model, config in zip(models, configs, strict=True)]
    for part, load in zip(parts, loads, strict=True):
        part.load = loads[loads.index(load)]


def _models(plans: Sequence[RunPlan], parts: Sequence[_Part]) -> list[list[Model]]:
    """Those of each plan."""
    return [[part.model for part in parts if part.run == i and "model" in vars(part)] for i in range(len(plans))]


def _known_identity(plan: RunPlan) -> dict[str, Any]:
    """A plan may say what it knows of its identity before `study`, if that is more or less than `identity` holds."""
    return plan.known_identity() if hasattr(plan, "known_identity") else plan.identity


def _check(
    plans: Sequence[RunPlan],
    parts: Sequence[_Part],
    folders: Sequence[RunFolder | None],
    compute: Compute,
    device: str | None,
) -> None:
    """Gives each part its model, unless a step is skipped."""
    known: dict[str, Model] = {}
    for part in parts:
        plan, config, folder = part.plan, part.plan.config, folders[part.run]
        key = repr((part.load.model, config.materials, config.cache))
        with step("the model and the experiment"):
            postpone_if_elsewhere(config)
            if key not in known:
                known[key] = _model_at(part.load.model.revision, plan, compute)
            part.model = model = known[key]
            with step("the experiment"):
                plan.check(model)
            check_engine(config.engine, model)
            model.check_cache()
            if folder and folder.description_file.exists():
                require_same_model(folder, part.place, **model.known_identity(device))
                folder.require_identity(_known_identity(plans[part.run]))
            if directions := directions_of(plan):
                directions.tell_known(model)


def _model_at(revision: str | None, plan: ModelPlan, compute: Compute) -> Model:
    """The settings that are recorded and judged stay as the user gave them."""
    settings = plan.config.model
    given, settings.revision = settings.revision, revision
    try:
        return plan.model(compute)
    finally:
        settings.revision = given
