"""The settings that every command that runs a model shares."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import require
from pain_cluster.fields import FILLED, Use, setting
from pain_cluster.inputs.materials import MaterialsConfig
from pain_cluster.models.config import ModelConfig
from pain_cluster.results.identity import value_at

# The keys that lead to a model's entry, `model`, in a run's settings and in its identity. A lone model has none.
Place = tuple[str, ...]


def model_at(place: Place, tree: Mapping[str, Any]) -> Mapping[str, Any]:
    """That entry of stored settings or of an identity. It is empty if they have none."""
    return value_at(tree, (*place, "model")) or {}


@dataclass
class ClusterConfig:
    name: str = setting("local", "where Ray runs", choices=("local", "existing", "jobs"))
    address: str | None = setting(None, "HOST:PORT of the head, or http://HEAD:8265 for cluster=jobs")
    device: str = setting("auto", "auto is cuda if the cluster has a GPU at the start", choices=("auto", "cuda", "cpu"))
    dashboard_port: int | None = setting(None, "the embedded Ray's; by default from 8265 up", ge=0, le=65535)
    metrics_port: int | None = setting(None, "the embedded Ray's port for Prometheus", ge=0, le=65535)
    attempts: int = setting(3, "tries of a group of tests, of loading on a node, and of a step", gt=0)
    wait_seconds: float = setting(600, "how long to wait for a place for a worker", gt=0)
    load_seconds: float = setting(7200, "how long a worker may take to download and load the model", gt=0)
    hang_seconds: float = setting(600, "how long a worker may be silent before it is replaced", gt=0)
    save_seconds: float = setting(10, "how long a finished test may wait to be saved", gt=0)
    install: str = setting("project", "the code sent with cluster=jobs", choices=("project", "all", "none"))
    credentials: bool = setting(True, "whether yours go with cluster=jobs; if not, the nodes use their own")
    folder: str = setting("~/pain-cluster-jobs", "where the head keeps results for cluster=jobs", pattern=FILLED)

    def __post_init__(self) -> None:
        for key in ("attempts", "wait_seconds", "load_seconds", "hang_seconds", "save_seconds"):
            setattr(self, key, min(getattr(self, key), 2**31 - 1))  # inf means no limit, but Ray's timers overflow.
        require(self.name != "local" or not self.address, "cluster.address needs a cluster= other than local.")
        reachable = self.name != "jobs" or (self.address or "").startswith(("http://", "https://"))
        require(reachable, "cluster=jobs takes the dashboard as cluster.address=http://HEAD:8265.")


@dataclass(kw_only=True)
class ModelJobConfig:
    """The settings of a command that prepares a model and runs no tests."""

    # These keys come with a shared group, but have no effect in this command.
    UNUSED: ClassVar[tuple[str, ...]] = (
        *("model.merge_adapter", "model.layer", "model.monitor_layer", "model.strength", "model.draw_stride"),
        *("model.published", "cluster.hang_seconds", "cluster.save_seconds"),
    )
    # These files are written among the results for the user to fill in, so they go with a submitted job.
    FORMS: ClassVar[tuple[str, ...]] = ()

    model: ModelConfig
    materials: MaterialsConfig
    cluster: ClusterConfig
    cache: str = setting("outputs/cache", "where vectors and adapters are kept", path=Use.RESULTS, pattern=FILLED)
    dry_run: bool = setting(False, "print the plan and check the settings, but load nothing")

    @property
    def cache_folder(self) -> Path:
        return Path(self.cache).expanduser()

    def by_model(self) -> Mapping[Place, Any]:
        """The settings as each of the command's models has them."""
        return {(): self}

    def summary(self) -> dict[str, str]:
        return {**self.model.summary(), "materials": self.materials.summary()}


@dataclass(kw_only=True)
class PlannedNodes:
    """The nodes that a dry run plans for. It comes first among a command's bases."""

    gpus: str | None = setting(None, "one node's GPUs, such as 8xH100, for a dry run's fit and estimates")
    nodes: int | None = setting(None, "how many such nodes, for a dry run's estimates; by default one", ge=1, le=10**4)

    def __post_init__(self: Any) -> None:
        for key in ("gpus", "nodes"):
            given = getattr(self, key) is not None
            require(self.dry_run or not given, f"{key}= is only for dry_run=true. A run finds its GPUs by itself.")
        require(self.gpus or self.nodes is None, "nodes= needs gpus=, the GPUs of each, such as gpus=8xB200.")
        super().__post_init__()  # type: ignore[misc]


@dataclass(kw_only=True)
class RunConfig(ModelJobConfig):
    """The settings of a command that runs tests on an engine."""

    UNUSED: ClassVar[tuple[str, ...]] = ("model.published",)  # A preset fills it in, to be shown.
    # An earlier run goes with a submitted job, to be resumed, if it has the same model and the same values of these.
    RUN_KEYS: ClassVar[tuple[str, ...]] = ()

    engine: EngineConfig
    workers: int | None = setting(None, "by default one for each GPU, or for each node without GPUs", ge=1)
    out: str | None = setting(None, "the run folder or s3://...; by default in outputs/", path=Use.RESULTS | Use.STORE)

    def __post_init__(self) -> None:
        require(self.model.vector or self.model.entry is None, "model.entry is given, but model.vector names no file.")

    def summary(self) -> dict[str, str]:
        return super().summary() | {"engine": f"{self.engine.name} on the {self.cluster.name} cluster"}
