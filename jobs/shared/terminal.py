"""What the user sees while a job runs. Everything that libraries print goes to a log file instead."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pain_cluster.errors import refusing
from pain_cluster.running.progress import Activity, as_lines
from pain_cluster.stats.wording import printable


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

    def plan(self, facts: Mapping[str, str], point: str = "") -> None:
        """`point` is its name within a sweep."""
        self.say(f"Plan for {point}" if point else "Plan")
        self.show(facts)

    def table(self, table: Table, point: str = "") -> None:
        if point:
            table.title = Text("\n".join(filter(None, [str(table.title or ""), printable(point)])))
        self.console.print(table)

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
    def display(self, activity: Activity) -> Iterator[None]:
        """One line that is redrawn on a terminal, and a line now and then anywhere else."""
        if not self.console.is_interactive:
            with as_lines(self.say, activity):
                yield
            return
        drawn = partial(_drawn, activity)
        with Live(
            console=self.console, get_renderable=drawn, transient=True, redirect_stdout=False, redirect_stderr=False
        ):
            yield
        self.say(activity.line(ended=True))


def _drawn(activity: Activity) -> RenderableType:
    line = Text(printable(activity.line()))
    return line if activity.share is None else Group(line, ProgressBar(1, activity.share, width=40))


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # the log's disk may be the one that is full
            stream.flush()
