"""An import path of the first release, kept for users' programs."""

from pain_cluster.inputs.materials import Materials

__all__ = ["Materials"]
