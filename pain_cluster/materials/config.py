"""An import path of the first release, kept for users' programs."""

from pain_cluster.buttons.materials import ButtonMaterialsConfig as MaterialsConfig

__all__ = ["MaterialsConfig"]
