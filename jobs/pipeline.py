"""An import path of the first release, kept for users' programs."""

from jobs.shared.pipeline import run_plans

__all__ = ["run_plans"]
