"""The settings that every command that runs a model shares."""

from dataclasses import dataclass
from pathlib import Path

from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import require, require_known
from pain_cluster.inputs.materials import MaterialsConfig
from pain_cluster.models.config import ModelConfig


@dataclass
class ClusterConfig:
    name: str = "local"
    address: str | None = None
    device: str = "auto"  # "cuda" if the cluster has a GPU when the run starts, else "cpu"
    dashboard_port: int | None = None  # of the embedded Ray; by default the first free one from 8265
    metrics_port: int | None = None  # of the embedded Ray's Prometheus endpoint
    attempts: int = 3  # before a group of tests is recorded as failed
    wait_seconds: float = 600  # for a place for a worker, when there is none
    load_seconds: float = 7200  # for a worker to download and load the model
    hang_seconds: float = 600  # of silence before a worker is replaced
    save_seconds: float = 10  # that a finished test waits to be saved, at most
    # For cluster=jobs.
    install: str = "project"  # what is sent to the nodes: "project", "all" with its dependencies, or "none"
    credentials: bool = True  # whether yours go with the job; if not, the nodes use their own
    folder: str = "~/pain-cluster-jobs"  # on the head, where results stay between jobs

    def __post_init__(self) -> None:
        require_known("cluster.name", [self.name], ("local", "existing", "jobs"))
        require_known("cluster.install", [self.install], ("project", "all", "none"))
        require_known("cluster.device", [self.device], ("auto", "cuda", "cpu"))
        for key in ("attempts", "wait_seconds", "load_seconds", "hang_seconds", "save_seconds"):
            require(getattr(self, key) > 0, f"cluster.{key} must be above 0.")
            setattr(self, key, min(getattr(self, key), 2**31 - 1))  # inf means no limit, but Ray's timers overflow
        for key in ("dashboard_port", "metrics_port"):
            require(0 <= (getattr(self, key) or 0) <= 65535, f"cluster.{key} must be from 0 to 65535.")
        require(self.name != "local" or not self.address, "cluster.address needs a cluster= other than local.")
        dashboard = (self.address or "").startswith(("http://", "https://"))
        require(
            self.name != "jobs" or dashboard, "cluster=jobs takes the dashboard as cluster.address=http://HEAD:8265."
        )


@dataclass(kw_only=True)
class RunConfig:
    model: ModelConfig
    materials: MaterialsConfig
    engine: EngineConfig
    cluster: ClusterConfig
    workers: int | None = None  # by default one a GPU, or one a node where there are no GPUs
    out: str | None = None  # by default a folder under outputs/ that is named after the settings
    cache: str = "outputs/cache"  # extracted vectors and trained adapters
    dry_run: bool = False

    def __post_init__(self) -> None:
        require(self.workers is None or self.workers >= 1, "workers must be at least 1.")

    @property
    def cache_folder(self) -> Path:
        return Path(self.cache).expanduser()

    def summary(self) -> dict[str, str]:
        return {
            **self.model.summary(),
            "materials": self.materials.summary(),
            "engine": f"{self.engine.name} on the {self.cluster.name} cluster",
        }
