"""An import path of the first release, kept for users' programs."""

from pain_cluster.buttons.materials import ButtonMaterials as Materials

__all__ = ["Materials"]
