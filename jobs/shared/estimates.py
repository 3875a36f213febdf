"""Prints a plan's fit and estimates, for the GPUs that a dry run names or for those that a launch has found."""

from collections.abc import Sequence

from actors.cluster import Cluster
from jobs.shared.terminal import Terminal
from pain_cluster.dry_run import Postponed, checking
from pain_cluster.preparation.model import Model
from pain_cluster.running.device import MOST_CPU_PARAMETERS
from pain_cluster.running.estimates.machines import Machines
from pain_cluster.running.estimates.remaining import remaining_work
from pain_cluster.running.estimates.table import lines
from pain_cluster.running.fit import fit
from pain_cluster.running.hardware import hardware_here
from pain_cluster.running.plan import Plan


def show_estimates(
    plans: Sequence[Plan],
    models: Sequence[Model],
    left: Sequence[int],
    cluster: Cluster,
    terminal: Terminal,
    gpus: str | None = None,
    nodes: int | None = None,
) -> None:
    """`left` is the tests that each plan lacks. In a launch it follows the pre-flight, which has found the nodes."""
    if plans[0].config.dry_run:
        fits = {plan.config.model.name: fit(plan.config.model, plan.config.engine, gpus) for plan in plans}
        for name, answer in fits.items():
            terminal.show({"fits": answer if len(fits) == 1 else f"{name}: {answer}"})
    if not any(left):
        terminal.say("Estimates: every test is saved, so there is nothing to run.")
        return
    if len(models) < len(plans):
        terminal.say("Estimates: none, since the model's files are on the cluster.")
        return
    try:
        machines = _named(models, cluster, gpus, nodes) if plans[0].config.dry_run else _found(cluster)
        only_here = cluster.config.name == "local" and len(machines.gpus) == 1
        work = remaining_work(plans, models, left, "cpu" if machines.on_cpu else "cuda", only_here)
        text = "\n".join(lines(work, machines))
    except Postponed:
        text = "Estimates: none until the model's config.json is here; `python -m jobs.fetch weights=false` gets it."
    except Exception as error:  # No run is to be lost for the sake of an estimate.
        text = f"Estimates: none ({type(error).__name__}: {error})."
    terminal.say(text)


def _named(models: Sequence[Model], cluster: Cluster, gpus: str | None, nodes: int | None) -> Machines:
    config = cluster.config
    if gpus and config.device != "cpu":
        return Machines.named(gpus, nodes)
    if config.name != "local" or config.device == "cuda" or cluster.device == "cuda":
        return Machines(None)
    with checking(dry_run=True):  # A large model is being planned here, to be run elsewhere.
        runs_here = config.device == "cpu" or all(model.shape.parameters <= MOST_CPU_PARAMETERS for model in models)
    return Machines(hardware_here("cpu") if runs_here else None)


def _found(cluster: Cluster) -> Machines:
    if cluster.config.name == "local" and cluster.device == "cpu":  # which needs no Ray
        return Machines(cluster.hardware)
    cuda = cluster.device == "cuda"
    gpus = [node.gpus * cuda for node in cluster.nodes() if node.cpus and (node.gpus or not cuda)]
    return Machines(cluster.hardware, tuple(gpus)) if gpus else Machines(None)
