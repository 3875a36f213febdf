"""The opening of a command that works with one model and makes no run folder."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from actors.cluster import Cluster
from jobs.terminal import Terminal
from pain_cluster.materials.library import Materials
from pain_cluster.preparation.model import Model
from pain_cluster.running.config import RunConfig


@contextmanager
def model_job(config: RunConfig, name: str, facts: Mapping[str, str]) -> Iterator[tuple[Model, Terminal]]:
    """Prints the plan and checks the model. `model.compute` is the cluster. A dry run exits after the plan."""
    terminal, cache = Terminal(), Path(config.cache).expanduser()
    log = cache / f"{name}.log"
    terminal.say("Plan")
    terminal.show({**config.summary(), **facts, "log": str(log)})
    if config.dry_run:
        sys.exit()
    with terminal.noise_to(log), Cluster(config.cluster, terminal.say) as cluster:
        yield Model(config.model, Materials(config.materials), cache, cluster), terminal
