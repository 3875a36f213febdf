"""The opening of a command that works with one model and makes no run folder."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from actors.cluster import Cluster
from actors.preflight import CheckedCluster, known_device
from jobs.shared.checks import check_engine, postpone_if_elsewhere
from jobs.shared.terminal import Terminal
from pain_cluster.dry_run import checking, step
from pain_cluster.engines.config import EngineConfig
from pain_cluster.inputs.downloads import downloads_shown
from pain_cluster.inputs.materials import Materials
from pain_cluster.outputs import require_writable
from pain_cluster.preparation.compute import Compute, NoCluster
from pain_cluster.preparation.forecast import downloads_adapter, work
from pain_cluster.preparation.model import Model
from pain_cluster.running.device import Load
from pain_cluster.running.settings import ModelJobConfig

TRANSFORMERS = EngineConfig("reference")  # for the commands that run a model in plain transformers


@contextmanager
def model_job(
    config: ModelJobConfig,
    name: str,
    facts: Mapping[str, str],
    parts: Sequence[str] = (),
    engine: EngineConfig | None = None,
    check: Callable[[Model], object] | None = None,
    materials: Materials | None = None,
) -> Iterator[tuple[Model, Terminal]]:
    """Prints the plan and checks the model. `model.compute` is a `CheckedCluster`. A dry run exits after that.

    `parts` are the materials that the command reads. `engine` is what loads the weights, or None if nothing does.
    `check` refuses what the command itself can refuse without them. An experiment gives its own `materials`.
    """
    terminal, cache = Terminal(), config.cache_folder
    log = cache / f"{name}.log"
    cluster, loads = (
        Cluster(config.cluster, terminal.say, terminal.display),
        [Load(config.model, engine)] if engine else [],
    )
    device = loads[0].forecast(config.cluster, known_device(cluster)) if loads else {}
    plan = config.summary() | device | work(config.model, config.materials, list(parts))
    terminal.plan({**plan, **facts, "log": str(log)})
    require_writable("cache", cache, log.name)

    def checked_model(compute: Compute) -> Model:
        postpone_if_elsewhere(config)
        model = Model(config.model, materials or Materials(config.materials), cache, compute)
        for part in parts:
            with step(f"the {part}"):
                getattr(model.materials, part)
        if check:
            with step("the command's settings"):
                check(model)
        if engine:
            check_engine(engine, model)
        return model

    if config.dry_run:
        with checking(dry_run=True) as checks, step("the model and the materials"):
            checked_model(NoCluster(known_device(cluster)))
        terminal.show(checks.summary())
        sys.exit()
    with terminal.noise_to(log), cluster, downloads_shown(cluster.timeline.transfer):
        # Otherwise the nodes are checked at the first step, since a command whose results are cached loads nothing.
        checked = CheckedCluster(cluster, loads, terminal.show, getattr(config, "workers", None))
        if downloads_adapter(config.model, config.materials):
            checked.admit(loads)
            with checking(dry_run=False):  # a large download waits until all else has passed, the nodes included
                checked_model(checked)
            checked.check(loads)
        model = checked_model(checked)
        if model.weights_folder is None:
            cluster.downloads.expect(model.source)
        yield model, terminal
