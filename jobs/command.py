"""An import path of the first release, kept for users' programs."""

from jobs.shared.command import run

__all__ = ["run"]
