"""Launches that take the commands' own path, with the work of Ray's actors done in this process."""

from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from support import Here, case_overrides

from actors.cluster import Cluster
from actors.coordinator import Coordinator
from actors.training import ClusterTraining
from jobs.shared.pipeline import run_plans
from jobs.shared.settings import settings_for
from jobs.shared.terminal import Terminal
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.engines.engine import EngineRouter
from pain_cluster.running.multi_model import ModelSpecs
from pain_cluster.running.unit_runner import UnitRunner

SAMPLES = Path(__file__).parents[1] / "data" / "run-folders"
# The settings of the stored samples.
PILOT = [
    *case_overrides("qwen2"),
    *("grid.chats_per_kind=1", "grid.kinds=[neutral]", "grid.pairs=[relief_vs_inert]", "engine=reference"),
]
_engines = {}


class _RememberingEngine:
    """A request is a pure value, so one that an earlier launch made is not computed again."""

    def __init__(self, engine):
        self.engine, self.capacity, self.batch_size = engine, engine.capacity, engine.batch_size
        self.replies, self.ready = {}, []

    def submit(self, request):
        if request in self.replies:
            self.ready.append((request, self.replies[request]))
        else:
            self.engine.submit(request)

    def step(self):
        finished, self.ready = self.ready or self.engine.step(), []
        self.replies.update(finished)
        return finished


def _engine_for(spec, config):
    key = spec.key, config.name, frozenset(spec.directions), spec.max_length, spec.interventions
    if key not in _engines:
        _engines[key] = _RememberingEngine(spec.load(config, "cpu"))
    return _engines[key]


class EnginesHere(EngineRouter):
    """For the reference engine, of which one process can hold several. It notes each request that it is given."""

    def __init__(self, specs, config):
        self.engines, self.requests = {name: _engine_for(spec, config) for name, spec in specs.items()}, []
        self.capacities, self.batch_size = {name: engine.capacity for name, engine in self.engines.items()}, 64

    def submit(self, request):
        self.requests.append(request)
        self.engines[request.model].submit(request)

    def step(self):
        return [answered for engine in self.engines.values() for answered in engine.step()]


@contextmanager
def without_ray(run=KeyboardInterrupt):
    """By default Ctrl-C comes as the first workers start. It gives the steps that ran."""
    steps = []

    def call(_, doing, shape, dtype, function, *args):
        steps.append(doing)
        return function(*args)

    def train(training):
        steps.append("Training the adapter")
        return train_here(training)

    with (
        mock.patch.object(ClusterTraining, "run", train),
        mock.patch.multiple(Cluster, call=call, connect=lambda _: None, connect_quietly=lambda _: None),
        mock.patch.object(Coordinator, "run", autospec=True, side_effect=run),
    ):
        yield steps


def train_here(training):
    return Here().train(training.job, training.saved)


def work_here(coordinator, *_):
    """Saves two shards, where there is enough work."""
    spec, config = coordinator.spec, coordinator.engine
    engine = EnginesHere(spec, config) if isinstance(spec, ModelSpecs) else _engine_for(spec, config)
    units = [unit for chat in coordinator.chats for unit in chat]
    for half in filter(None, [units[::2], units[1::2]]):
        for part in UnitRunner(engine, coordinator.studies).run(half).parts:
            coordinator.folders[part.study].add_shard(part.table, part.positions, "here", 1.0)


def plan_of(*overrides):
    return ButtonsPlan(settings_for("launch", ButtonsConfig, [*PILOT, *overrides]))


def launch(plan, run=work_here):
    with without_ray(run):
        return next(iter(run_plans([plan], Terminal())), None)


def contents(folder):
    """Every file but the locks and the log."""
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    return {file: file.read_bytes() for file in files if file.suffix != ".log" and not file.name.endswith(".lock")}
