"""Runs what some checked runs lack, and brings their folders up to date."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

from actors.cluster import Cluster
from actors.coordinator import Coordinator
from actors.multi_model import MultiModelCoordinator
from actors.standby import Standby
from jobs.shared.points import joint_name
from jobs.shared.terminal import Terminal
from pain_cluster.engines.attention import backend_for
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.errors import Refusal
from pain_cluster.preparation.model import Model
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.identity import Identity
from pain_cluster.running.growing import files_made_by, tests_left
from pain_cluster.running.messages import Status
from pain_cluster.running.multi_model import ModelSpecs, MultiModelPlan, engine_names
from pain_cluster.running.plan import RunPlan
from pain_cluster.running.progress import PHASES, counted, tests_account, workers_account
from pain_cluster.running.resuming import require_same_rotation
from pain_cluster.running.study import Study

_LIBRARIES = ("pain-cluster", "vllm", "torch", "transformers", "peft", "ray", "pyarrow", "polars")
# Called as the run goes with a plan and its counts by (arm, what). It may stop the run with a refusal.
Watch = Callable[[RunPlan, dict[tuple[str, str], int]], None]


@dataclass
class PreparedRun:
    plan: RunPlan
    folder: RunFolder
    models: list[Model]
    study: Study
    seconds: Counter[str]  # by phase, of this launch so far
    swept: dict[str, str]  # what tells it from the other runs of a sweep

    def spec(self, of: Callable[[Model], ModelSpec]) -> Any:
        """What its workers load."""
        if not isinstance(self.plan, MultiModelPlan):
            return of(*self.models)
        names = engine_names([part.config for part in self.plan.parts.values()])
        return ModelSpecs({name: of(self.models[names.index(name)]) for name in names})


def run_together(
    runs: list[PreparedRun], cluster: Cluster, terminal: Terminal, watch: Watch | None, standby: Standby | None = None
) -> None:
    runs = [run for run in runs if not _holds_more(run, terminal)]
    if not runs:
        return
    config, studies, folders = runs[0].plan.config, [run.study for run in runs], [run.folder for run in runs]
    kind = MultiModelCoordinator if isinstance(runs[0].plan, MultiModelPlan) else Coordinator
    coordinator = kind(runs[0].spec(Model.bare_spec), config.engine, studies, folders, standby)
    if saved := sum(run.plan.tests for run in runs) - coordinator.tests:
        terminal.say(f"{saved:,} tests are saved already, and {coordinator.tests:,} are left{_which(runs)}.")
    latest = Status(coordinator.tests)
    working = {study for chat in coordinator.chats for unit in chat for study in unit.studies}
    for i, run in enumerate(runs):
        _begin(run, cluster if i in working else None)

    def on_status(status: Status) -> None:
        nonlocal latest
        latest = status
        show(status)
        for i, run in enumerate(runs):
            if watch:
                watch(run.plan, {key[1:]: count for key, count in status.tally.items() if key[0] == i})

    try:
        if coordinator.tests:
            with _timed(cluster, [runs[i] for i in working]):
                coordinator.spec = runs[0].spec(Model.spec).serving(coordinator.studies)
                cluster.connect()
                with _progress(cluster, coordinator.tests, _which([runs[i] for i in sorted(working)])) as show:
                    coordinator.run(cluster, config.workers, on_status)
    except (KeyboardInterrupt, Refusal):
        for i, run in enumerate(runs):
            with suppress(Refusal):  # the first cause is the one to report
                saved = _close(run, i, latest)
                counts = f"{saved:,} of {run.plan.tests:,} tests are saved"
                terminal.say(f"{counts}{_which([run])}. The same command runs the rest.")
        raise
    for i, run in enumerate(runs):
        _close(run, i, latest)


def _which(runs: list[PreparedRun]) -> str:
    """It is empty outside a sweep."""
    return f" ({joint_name([run.swept for run in runs])})" if runs[0].swept else ""


@contextmanager
def _timed(cluster: Cluster, runs: list[PreparedRun]) -> Iterator[None]:
    """They share the work, so each gets all of its time."""
    try:
        yield
    finally:
        seconds = cluster.timeline.take()
        for run in runs:
            run.seconds.update(seconds)


@contextmanager
def _progress(cluster: Cluster, tests: int, which: str) -> Iterator[Callable[[Status], None]]:
    """Loading gives way to the tests when the first worker has work."""
    with ExitStack() as phase:
        update = phase.enter_context(cluster.phase("loading", f"Loading the model and checking its steering{which}"))
        loading = True

        def show(status: Status) -> None:
            nonlocal update, loading
            if loading:
                update(workers_account(status))
            if loading and status.seconds:
                phase.close()
                update = phase.enter_context(cluster.phase("tests", f"Running {counted(tests, 'test')}{which}"))
                loading = False
            if not loading:
                update(*tests_account(status))

        yield show


def _holds_more(run: PreparedRun, terminal: Terminal) -> bool:
    """Whether the folder has a whole run of a larger grid, which then stays as it is."""
    run.folder.require_identity(run.plan.identity, whole=True)
    left, saved = tests_left(run.plan, run.folder), run.folder.saved().tests
    if more := not left and saved > run.plan.tests:
        terminal.warn(
            f"{run.folder.path} holds these {run.plan.tests:,} tests already, in a larger grid of {saved:,}. "
            "Nothing was run or changed, and its results are those of the larger grid."
        )
    return more


def _begin(run: PreparedRun, cluster: Cluster | None) -> None:
    """`cluster` is None for a run that has all of its tests. It keeps its description, if that is of the same grid."""
    plan, folder, identity = run.plan, run.folder, Identity.of(run.plan.identity)
    machine: dict[str, Any] = {}
    if cluster:
        engine = plan.config.engine
        if engine.name == "vllm" and not isinstance(plan, MultiModelPlan):  # The first release had no such plans.
            require_same_rotation(folder, run.models[0].source.small_files(), run.study.longest_request)
        backends = {backend_for(engine, cluster.device, model.shape, model.dtype) for model in run.models}
        machine = {
            "versions": {library: version(library) for library in _LIBRARIES},
            "device": cluster.device,
            "attention": ", ".join(sorted(backends)),
            "hardware": cluster.hardware._asdict(),
        }
    elif folder.description_file.exists() and folder.history()[-1] == identity.hash:
        return
    folder.begin(
        identity,
        plan.tests,
        run.study.schema,
        experiment=identity["experiment"],
        complete=False,
        settings=asdict(plan.config),
        files=files_made_by(plan),
        **machine,
        **plan.provenance(),
    )


def _close(run: PreparedRun, study: int, status: Status) -> int:
    """Brings `run.json` up to date with the shards, and merges them if they are all there."""
    folder, saved = run.folder, run.folder.saved()
    loads = folder.description().get("model_loads", 0) + status.loads
    complete = saved.tests == run.plan.tests
    if complete and not folder.results_file.exists():
        folder.merge()
    if run.seconds:
        before = folder.description().get("phase_seconds", {})
        folder.describe(phase_seconds={name: round(before.get(name, 0.0) + run.seconds[name], 3) for name in PHASES})
    folder.describe(
        complete=complete,
        tests=saved.tests,
        tokens_computed=saved.positions,
        run_seconds=round(saved.seconds, 3),
        model_loads=loads,
        failed=[{"group": unit.group, "error": why} for unit, why in status.failed.items() if study in unit.studies],
    )
    return saved.tests


def require_whole(folders: list[RunFolder]) -> None:
    for folder in folders:
        description = folder.description()
        if not description["complete"]:
            first = "; ".join(f"{failure['group']}: {failure['error']}" for failure in description["failed"][:3])
            raise Refusal(
                f"{description['planned'] - description['tests']:,} tests kept failing ({first}). "
                f"{folder.description_file} lists them all. The others are saved, and the same command tries again."
            )
