"""An import path of the first release, kept for users' programs."""

from jobs.shared.settings import settings_for

__all__ = ["settings_for"]
