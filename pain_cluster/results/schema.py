"""An import path of the first release, kept for users' programs."""

from pain_cluster.buttons.schema import MESSAGE, SCHEMA, TURN

__all__ = ["MESSAGE", "SCHEMA", "TURN"]
