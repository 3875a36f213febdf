"""The opening of a command that works with one model and makes no run folder."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from actors.cluster import Cluster
from jobs.terminal import Terminal
from pain_cluster.materials.library import Materials
from pain_cluster.preparation.forecast import work
from pain_cluster.preparation.model import Model
from pain_cluster.running.config import RunConfig


@contextmanager
def model_job(
    config: RunConfig, name: str, facts: Mapping[str, str], parts: Sequence[str] = ()
) -> Iterator[tuple[Model, Terminal]]:
    """Prints the plan and checks the model. `model.compute` is the cluster. A dry run exits after the plan.

    `parts` are the materials that the command reads, for the plan to say what it fetches.
    """
    terminal, cache = Terminal(), config.cache_folder
    log = cache / f"{name}.log"
    terminal.plan({**config.summary(), **work(config.model, config.materials, list(parts)), **facts, "log": str(log)})
    if config.dry_run:
        sys.exit()
    with terminal.noise_to(log), Cluster(config.cluster, terminal.say) as cluster:
        yield Model(config.model, Materials(config.materials), cache, cluster), terminal
