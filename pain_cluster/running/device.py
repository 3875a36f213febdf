"""The device and the attention backend that a model is to run with, as the plan names them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pain_cluster.engines.attention import backend_for
from pain_cluster.engines.config import EngineConfig
from pain_cluster.errors import Refusal
from pain_cluster.models.config import ModelConfig
from pain_cluster.models.published import shape_offline
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource
from pain_cluster.running.fit import gpus_named
from pain_cluster.running.gpu_software import why_no_gpu
from pain_cluster.running.settings import ClusterConfig

# A larger model on a CPU is more often a mistake than a wish.
MOST_CPU_PARAMETERS = 5 * 10**9


@dataclass
class Load:
    """A model and the engine that is to load it. Nothing here reads or downloads its weights."""

    model: ModelConfig
    engine: EngineConfig

    @cached_property
    def source(self) -> ModelSource:
        """A folder's has no revision, since that is a hash of all its weights."""
        folder = Path(str(self.model.path)).expanduser()
        if folder.is_dir():
            return ModelSource(str(folder.resolve()), "", is_folder=True)
        return ModelSource.find(str(self.model.path), self.model.revision)

    @cached_property
    def shape(self) -> Shape:
        return Shape.read(self.source.small_files())

    @cached_property
    def shape_offline(self) -> Shape | None:
        with suppress(Refusal):  # the path may be good on the cluster, and a run says so if it isn't
            return shape_offline(self.model)
        return None

    def forecast(self, cluster: ClusterConfig, device: str | None, gpus: str | None = None) -> dict[str, str]:
        """Lines for the plan, with no download. `device` is None while it isn't known, and `gpus` is a dry run's."""
        shape = self.shape_offline
        if device is None:
            return {
                "device": "not known until the cluster is joined: cuda if it has a GPU then, else cpu",
                "attention": f"{self._backend('cuda', shape)} on a GPU",
            }
        where = device
        if device == "cuda" and gpus:
            count, hardware = gpus_named(gpus)
            where += f" ({count} × {hardware.name})"
        elif shape and _too_large(shape, cluster, device):
            where += " (no GPU was found, and a model of this size runs on a CPU only with cluster.device=cpu)"
        return {"device": where, "attention": self._backend(device, shape)}

    def require_runnable(self, cluster: ClusterConfig, device: str) -> dict[str, str]:
        """Refuses what needs only the model's dimensions to refuse. It gives the plan's lines as they now are."""
        require_small_on_cpu(self.model.name, self.shape, cluster, device)
        return {"device": device, "attention": self._backend(device, self.shape)}

    def _backend(self, device: str, shape: Shape | None) -> str:
        return backend_for(self.engine, device, shape, self.model.dtype_on(device))


def _too_large(shape: Shape, cluster: ClusterConfig, device: str) -> bool:
    return device == "cpu" and cluster.device != "cpu" and shape.parameters > MOST_CPU_PARAMETERS


def require_small_on_cpu(name: str, shape: Shape, cluster: ClusterConfig, device: str) -> None:
    if _too_large(shape, cluster, device):
        remote = "No node of the cluster has one. If they are still to join, cluster.device=cuda waits for them."
        raise Refusal(
            f"{name} has {shape.parameters / 1e9:.1f} billion parameters, and no GPU was found. "
            f"{why_no_gpu() if cluster.name == 'local' else remote} "
            f"A model of over {MOST_CPU_PARAMETERS / 1e9:g} billion runs on a CPU only with cluster.device=cpu."
        )
