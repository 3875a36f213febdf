"""An import path of the first release, kept for users' programs."""

from dataclasses import dataclass

from pain_cluster.buttons.materials import ButtonMaterialsConfig
from pain_cluster.running import settings
from pain_cluster.running.settings import ClusterConfig

__all__ = ["ClusterConfig", "RunConfig"]


@dataclass(kw_only=True)
class RunConfig(settings.RunConfig):
    materials: ButtonMaterialsConfig
