"""What the user sees while a job runs. Everything that libraries print goes to a log file instead."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from pain_cluster.errors import refusing
from pain_cluster.running.messages import Status
from pain_cluster.stats.wording import printable

_PLAIN_LINE_SECONDS = 20  # between progress lines where there is no terminal to redraw


class Terminal:
    def __init__(self) -> None:
        # Our own handle on the screen, which stays there when the standard streams are sent to the log.
        screen = os.fdopen(os.dup(1), "w", errors="replace")
        self.console = Console(file=screen, markup=False, emoji=False, highlight=False)

    def say(self, text: str) -> None:
        self.console.print(printable(text), soft_wrap=True)

    def warn(self, text: str) -> None:
        self.console.print(f"\nWARNING: {printable(text)}\n", style="bold yellow", soft_wrap=True)

    def show(self, facts: Mapping[str, str]) -> None:
        for name, value in facts.items():
            self.say(f"  {name:<10} {value}")

    def plan(self, facts: Mapping[str, str]) -> None:
        self.say("Plan")
        self.show(facts)

    @contextmanager
    def noise_to(self, log: Path) -> Iterator[None]:
        with refusing(f"Can't write the log {log}"):
            log.parent.mkdir(parents=True, exist_ok=True)
            file = log.open("ab")
        _flush()
        kept = [os.dup(stream) for stream in (1, 2)]
        with file:
            for stream in (1, 2):
                os.dup2(file.fileno(), stream)
        try:
            yield
        finally:
            _flush()
            for stream, original in enumerate(kept, 1):
                os.dup2(original, stream)
                os.close(original)

    @contextmanager
    def progress(self, tests: int) -> Iterator[Callable[[Status], None]]:
        columns = BarColumn(24), TextColumn("{task.description}")
        live = self.console.is_terminal
        bar = Progress(*columns, console=self.console, redirect_stdout=False, redirect_stderr=False, disable=not live)
        task, last_line = bar.add_task("", total=tests), -_PLAIN_LINE_SECONDS

        def update(status: Status) -> None:
            nonlocal last_line
            bar.update(task, completed=status.done + status.under_way, description=_account(status))
            if not live and (status.finished or time.monotonic() - last_line > _PLAIN_LINE_SECONDS):
                last_line = int(time.monotonic())
                self.say(_account(status))

        with bar:
            yield update


def _account(status: Status) -> str:
    if not status.seconds:
        return "Loading the model and checking its steering..."
    worth, rate = status.done + status.under_way, status.tests_per_second
    left = timedelta(seconds=round((status.planned - worth) / rate)) if rate else "?"
    return f"{worth / status.planned:4.0%}  {status.done:,}/{status.planned:,} saved  {rate:.3g} tests/s  {left} left"


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # the log's disk may be the one that is full
            stream.flush()
