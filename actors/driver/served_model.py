"""One model of the server, inside the driver's process."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from actors.cluster import Cluster
from actors.driver.messages import Settings
from actors.preflight import CheckedCluster
from actors.streaming import RayHost
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.preparation.training import Trained, TrainingJob
from pain_cluster.running.device import Load


class ServedModel:
    """Its methods are those of `Compute` and `Host`. Ray must be running before any is called."""

    def __init__(
        self, load: Load, settings: Settings, say: Callable[[str], None], show: Callable[[Mapping[str, str]], None]
    ) -> None:
        # Each model has a view of its own, so that its lines of progress give its own download.
        self.load, self.cluster = load, Cluster(settings.cluster, say)
        self.cluster.connected = True
        # A cluster that is only half back may have no GPU yet, and the model was prepared for one.
        if device := settings.devices.get(load.model.name):
            self.cluster.device = device
        self.checked = CheckedCluster(self.cluster, [load], show, workers=1)  # A fine-tune leaves room for the others.
        self.host = RayHost(self.cluster, load.model.name, load.engine, sharing=len(settings.loads))

    def device(self) -> str:
        return self.checked.device

    def call(self, *arguments: Any) -> Any:
        self.cluster.downloads.expect(self.load.source)
        return self.checked.call(*arguments)

    def train(self, job: TrainingJob, saved: Path) -> Trained:
        self.cluster.downloads.expect(self.load.source)
        return self.checked.train(job, saved)

    def ready(self, spec: ModelSpec) -> None:
        self.checked.check([self.load])
        self.cluster.downloads.expect(spec.source)
        self.host.ready(spec)

    def ping(self) -> None:
        self.host.ping()

    def stream(self, request: Request) -> Iterator[int | Reply]:
        return self.host.stream(request)
