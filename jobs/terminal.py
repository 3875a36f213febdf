"""An import path of the first release, kept for users' programs."""

from jobs.shared.terminal import Terminal

__all__ = ["Terminal"]
