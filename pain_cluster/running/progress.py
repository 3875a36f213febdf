"""What a command is doing and how far it has come, and what each of its phases took."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

from pain_cluster.running.messages import Status

DOWNLOAD = "download"
PHASES = (DOWNLOAD, "extraction", "fine-tune", "loading", "tests")
# Between lines where there is no terminal to redraw: when there is news, and when there is none.
_NEWS_SECONDS, _REPEAT_SECONDS = 5.0, 30.0
_LOOK_SECONDS = 0.2


class Activity:
    """One stretch of a phase. `aside` gives what goes on beside it, or nothing."""

    def __init__(self, doing: str, aside: Callable[[], str] = str) -> None:
        self.doing, self.aside, self.began = doing, aside, time.monotonic()
        self.detail = ""
        self.share: float | None = None

    def update(self, detail: str, share: float | None = None) -> None:
        self.detail, self.share = detail, share

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    @property
    def news(self) -> str:
        return "; ".join(filter(None, [self.detail, self.aside()]))

    def line(self, ended: bool = False) -> str:
        news = self.news
        return f"{self.doing}{': ' * bool(news)}{news} [{'took ' * ended}{clock(self.seconds)}]"


Display = Callable[[Activity], AbstractContextManager[object]]


@contextmanager
def as_lines(say: Callable[[str], None], activity: Activity) -> Iterator[None]:
    """The display for a log file. A thread writes it, so that it goes on while the work blocks."""
    ended = threading.Event()

    def follow() -> None:
        said, said_at = "", 0.0
        while not ended.wait(_LOOK_SECONDS):
            news, seconds = activity.news, activity.seconds
            if seconds - said_at >= (_REPEAT_SECONDS if news == said else _NEWS_SECONDS if said else 0):
                said, said_at = news, seconds
                say(activity.line())

    say(f"{activity.doing}...")
    (thread := threading.Thread(target=follow, name="progress", daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    say(activity.line(ended=True))


class Timeline:
    """No second counts twice: a phase that is under way while no node has the weights is waiting for the download."""

    def __init__(self, display: Display) -> None:
        self.display = display
        self.download = ""  # how far the nodes have come, while any is downloading
        self._seconds: Counter[str] = Counter()
        self._phases: list[str] = []
        self._waiting, self._since, self._lock = False, time.monotonic(), threading.Lock()

    @contextmanager
    def phase(self, name: str, doing: str) -> Iterator[Callable[..., None]]:
        """Gives `Activity.update`. A `name` that is not among `PHASES` is shown, and not recorded."""
        activity = Activity(doing, lambda: self.download)
        with self._counted():
            self._phases.append(name)
        try:
            with self.display(activity):
                yield activity.update
        finally:
            with self._counted():
                self._phases.remove(name)

    @contextmanager
    def transfer(self, doing: str) -> Iterator[Callable[[int, int], None]]:
        """A download to this machine. What it gives is told the bytes so far and in all, or 0 if that is unknown."""
        with self.phase(DOWNLOAD, doing) as update:
            yield lambda held, total: update(bytes_of(held, total), held / total if total else None)

    def downloading(self, account: str, waiting: bool) -> None:
        with self._counted():
            self.download, self._waiting = account, waiting

    def take(self) -> Counter[str]:
        """The seconds of each phase since it was last called."""
        with self._counted():
            seconds, self._seconds = self._seconds, Counter()
        return Counter({name: seconds[name] for name in PHASES if name in seconds})

    @contextmanager
    def _counted(self) -> Iterator[None]:
        with self._lock:
            now = time.monotonic()
            if self._waiting or self._phases:
                self._seconds.update({DOWNLOAD if self._waiting else self._phases[-1]: now - self._since})
            self._since = now
            yield


def bytes_of(held: int, total: int) -> str:
    name, unit = ("GiB", 2**30) if max(held, total) >= 2**30 else ("MiB", 2**20)
    return f"{held / unit:,.1f}{f' of {total / unit:,.1f}' * bool(total)} {name}"


def tests_account(status: Status) -> tuple[str, float]:
    """With the share that is done. A test counts by the turns that it has had, since tests end in large batches."""
    worth, rate = status.done + status.under_way, status.tests_per_second
    share = worth / status.planned
    parts = [f"{min(int(100 * share), 100 if status.done == status.planned else 99)}% done"]
    if rate:
        parts.append(f"{rate:,.0f} tests/s" if rate >= 100 else f"{rate:.3g} tests/s")
    if rate and not status.finished:
        parts.append(f"{clock((status.planned - worth) / rate)} left")
    all_ready = 0 < status.workers == len(status.silence)
    return ", ".join([*parts, counted(status.workers, "worker") if all_ready else workers_account(status)]), share


def workers_account(status: Status) -> str:
    return (
        f"{len(status.silence)} of {counted(status.workers, 'worker')} ready"
        if status.workers
        else "placing the workers"
    )


def counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'s' * (count != 1)}"


def clock(seconds: float) -> str:
    """Such as 0:07, 12:30 or 1:05:00."""
    text = str(timedelta(seconds=round(seconds)))
    return text.removeprefix("0:").removeprefix("0") if seconds < 3599.5 else text
