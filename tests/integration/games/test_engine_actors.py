"""Toy engines on a real Ray cluster, whose GPUs are only in Ray's books: who is loaded where, and their faults."""

import os
import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path

import psutil
import pyarrow as pa
import pytest
import ray
from ray_nodes import RayNodes

from actors.cluster import Cluster
from actors.multi_model import MultiModelCoordinator
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.request import Reply, Request
from pain_cluster.errors import Refusal
from pain_cluster.models.shape import Shape
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.hardware import GIB, Hardware
from pain_cluster.running.multi_model import ModelSpecs
from pain_cluster.running.settings import ClusterConfig
from pain_cluster.running.study import Cost

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


@dataclass
class ToyModel:
    """A spec and its engine. It notes its GPUs and its neighbours there, and answers with its own name."""

    name: str
    notes: Path
    fault: str = ""
    shape = Shape("llama", 1, 8, 8, 1, 1, 8, 8, 8, True)
    dtype, max_length, capacity, batch_size = "float32", 512, 100, 2

    def serving(self, studies):
        return self

    def load(self, config, device):
        if self.fault == "check":
            raise Refusal("The start-up check failed")
        gpus, self.waiting = os.environ["CUDA_VISIBLE_DEVICES"], []
        alive = [file for file in self.notes.glob(f"{gpus} *") if psutil.pid_exists(int(file.name.split()[2]))]
        (self.notes / f"{gpus} {self.name} {os.getpid()}").write_text(f"{len(alive)} {config.gpu_memory}")
        return self

    def submit(self, request):
        self.waiting.append(request)

    def step(self):
        if self.fault and len(list(self.notes.glob(f"* {self.name} *"))) == 1:
            time.sleep(600 if self.fault == "hang" else 0)
            os._exit(1)
        return [(self.waiting.pop(), Reply((ord(self.name),), (), (), (), (), 1))]


@dataclass
class ToyGames:
    models: str
    schema = pa.schema([("test", pa.string()), ("group", pa.string()), ("heard", pa.string())])

    @property
    def engine_users(self):
        return dict.fromkeys(self.models)

    def groups(self):
        return [[f"{a}{b}{n}" for n in range(4)] for a, b in combinations_with_replacement(self.models, 2)]

    def cost(self, group):
        return Cost(1, 2, 2, Counter(group[:2]))

    def run(self, group):
        heard = ""
        for model in group[:2]:
            (reply,) = yield [Request((1,), 1, model=model)]
            heard += chr(reply.tokens[0])
        return [{"test": group, "group": group, "heard": heard}]

    def tally(self, rows):
        return Counter()


@pytest.fixture(scope="module")
def cluster():
    with RayNodes() as nodes, nodes.joinable():
        nodes.add(cpus=2, gpus=2)
        config = ClusterConfig("existing", nodes.address, device="cuda", hang_seconds=4, save_seconds=0.01)
        with Cluster(config) as cluster:
            cluster.hardware = Hardware("cuda", "B200", 178 * GIB, 2)
            yield cluster


def play(cluster, tmp_path, models, workers=None, **faults):
    """Gives the status, and the GPU, the model, the neighbours and the share of memory of each load."""
    (notes := tmp_path / "notes").mkdir()
    specs = ModelSpecs({name: ToyModel(name, notes, faults.get(name, "")) for name in models})
    study, folder = ToyGames(models), RunFolder(tmp_path / "run")
    status = MultiModelCoordinator(specs, EngineConfig(), [study], [folder]).run(cluster, workers, lambda _: None)
    rows = [row for shard in folder.saved().shards for row in shard.table().to_pylist()]
    assert sorted((row["test"], row["heard"]) for row in rows) == [
        (g, g[:2]) for batch in study.groups() for g in batch
    ]
    return status, [(*file.name.split()[:2], *map(float, file.read_text().split())) for file in sorted(notes.iterdir())]


def test_three_models_on_two_gpus_are_each_loaded_once(cluster, tmp_path):
    status, loads = play(cluster, tmp_path, "xyz")
    assert [(gpu, model, round(share, 2)) for gpu, model, _, share in loads] == [
        *(("0", "x", 0.46), ("0", "z", 0.46), ("1", "y", 0.92))
    ]
    assert status.loads == 3


def test_workers_of_one_gpu_change_models_and_never_hold_three(cluster, tmp_path):
    status, loads = play(cluster, tmp_path, "wxyz", workers=2)
    assert {gpu for gpu, *_ in loads} == {"0", "1"} and max(neighbours for _, _, neighbours, _ in loads) == 1
    assert 7 <= status.loads <= len(loads) <= 11


@pytest.mark.parametrize("fault", ["hang", "crash"])
def test_an_engine_that_hangs_or_dies_loses_its_worker_and_no_test(cluster, tmp_path, fault):
    status, _ = play(cluster, tmp_path, "xy", y=fault)
    assert status.retries and status.loads == 4


def test_a_failed_start_up_check_stops_the_run_and_names_its_model(cluster, tmp_path):
    with pytest.raises(Refusal, match="y: The start-up check failed"):
        play(cluster, tmp_path, "xy", y="check")
