"""Checks as independent steps. A dry run takes the same ones as a launch, and skips those that need a download."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

DOWNLOAD, CLUSTER = "a download", "the cluster"


class Postponed(Exception):
    """A step needs what the checks must do without, which is its text. It is no refusal, since nothing is wrong."""


@dataclass
class Checks:
    dry_run: bool
    skipped: dict[str, str] = field(default_factory=dict)  # what each step lacked

    def summary(self) -> dict[str, str]:
        """A line for the plan."""
        gaps = [
            f"not checked without {lack}: {', '.join(what for what in self.skipped if self.skipped[what] == lack)}"
            for lack in dict.fromkeys(self.skipped.values())
        ]
        return {"checks": "; ".join(["no mistake found", *gaps])}


_CURRENT: ContextVar[Checks | None] = ContextVar("checks", default=None)


@contextmanager
def checking(dry_run: bool) -> Iterator[Checks]:
    """Within it a large download raises `Postponed`, and in a dry run any download does."""
    token = _CURRENT.set(checks := Checks(dry_run))
    try:
        yield checks
    finally:
        _CURRENT.reset(token)


def is_checking() -> bool:
    return _CURRENT.get() is not None


def is_dry_run() -> bool:
    checks = _CURRENT.get()
    return checks is not None and checks.dry_run


@contextmanager
def step(what: str) -> Iterator[None]:
    """The check of `what`. If it is postponed, the code after it still runs."""
    try:
        yield
    except Postponed as lack:
        if (checks := _CURRENT.get()) is None:
            raise
        checks.skipped.setdefault(what, str(lack))
