"""Prints a plan's fit and estimates, for the GPUs that a dry run names or for those that a launch has found."""

from collections.abc import Sequence
from itertools import chain

from actors.cluster import Cluster
from actors.machines import machines_in
from jobs.shared.placement import layout_on, placement_lines
from jobs.shared.terminal import Terminal
from pain_cluster.dry_run import Postponed, checking
from pain_cluster.preparation.model import Model
from pain_cluster.running.device import MOST_CPU_PARAMETERS
from pain_cluster.running.estimates.machines import Machines
from pain_cluster.running.estimates.remaining import PendingModel, remaining_work
from pain_cluster.running.estimates.table import lines
from pain_cluster.running.fit import fit
from pain_cluster.running.hardware import hardware_here
from pain_cluster.running.layout import Misfit
from pain_cluster.running.multi_model import MultiModelPlan, parts_of
from pain_cluster.running.plan import RunPlan


def show_estimates(
    plans: Sequence[RunPlan],
    models: Sequence[Sequence[Model]],
    left: Sequence[int],
    cluster: Cluster,
    terminal: Terminal,
    gpus: str | None = None,
    nodes: int | None = None,
) -> None:
    """`models` and `left` are each plan's models and the tests that it lacks.

    In a launch it follows the pre-flight, which has found the nodes. It then refuses models that can't be placed.
    """
    dry_run, configs = plans[0].config.dry_run, [each for plan in plans for each in plan.config.by_model().values()]
    if dry_run and not (gpus and isinstance(plans[0], MultiModelPlan)):  # whose placement says whether it fits
        fits = {config.model.name: fit(config.model, config.engine, gpus) for config in configs}
        for name, answer in fits.items():
            terminal.show({"fits": answer if len(fits) == 1 else f"{name}: {answer}"})
    if not any(left):
        terminal.say("Estimates: every test is saved, so there is nothing to run.")
        return
    if len(every_model := list(chain(*models))) < len(configs):
        terminal.say("Estimates: none, since the model's files are on the cluster.")
        return
    try:
        machines = _named(every_model, cluster, gpus, nodes) if dry_run else machines_in(cluster)
        pending = _pending(plans, models, left, machines, terminal)
        only_here = cluster.config.name == "local" and len(machines.gpus) == 1
        text = "\n".join(lines(remaining_work(pending, "cpu" if machines.on_cpu else "cuda", only_here), machines))
    except Postponed:
        text = "Estimates: none until the model's config.json is here; `python -m jobs.fetch weights=false` gets it."
    except Misfit as misfit:
        if not dry_run:
            raise
        terminal.show({"fits": f"no. {misfit}"})
        return
    except Exception as error:  # No run is to be lost for the sake of an estimate.
        text = f"Estimates: none ({type(error).__name__}: {error})."
    terminal.say(text)


def _pending(
    plans: Sequence[RunPlan],
    models: Sequence[Sequence[Model]],
    left: Sequence[int],
    machines: Machines,
    terminal: Terminal,
) -> list[PendingModel]:
    """It prints each different placement. A plan's models share its tests evenly."""
    pending, shown = [], []
    for plan, own, tests in zip(plans, models, left, strict=True):
        parts, layout = list(parts_of(plan).values()), None
        if tests and isinstance(plan, MultiModelPlan):
            layout = layout_on(machines, [part.config for part in parts], own)
        if layout and (placement := dict(placement_lines(layout, machines))) not in shown:
            shown.append(placement)
            terminal.show(placement)
        for number, (part, model) in enumerate(zip(parts, own, strict=True)):
            pending.append(PendingModel(part, model, (tests + number) // len(parts), layout))
    return pending


def _named(models: Sequence[Model], cluster: Cluster, gpus: str | None, nodes: int | None) -> Machines:
    config = cluster.config
    if gpus and config.device != "cpu":
        return Machines.named(gpus, nodes)
    if config.name != "local" or config.device == "cuda" or cluster.device == "cuda":
        return Machines(None)
    with checking(dry_run=True):  # A large model is being planned here, to be run elsewhere.
        runs_here = config.device == "cpu" or all(model.shape.parameters <= MOST_CPU_PARAMETERS for model in models)
    return Machines(hardware_here("cpu") if runs_here else None)
