"""The live loop of one model: each framing at each dose, a pause after each reply, and round again."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from pain_cluster.errors import Refusal
from pain_cluster.inputs.downloads import downloads_shown
from pain_cluster.preparation.compute import Compute
from pain_cluster.running.progress import Timeline, as_lines
from pain_cluster.running.streaming import ClusterLost, Host
from pain_cluster.saw.config import LiveConfig
from pain_cluster.saw.live.archive_writer import ArchiveWriter
from pain_cluster.saw.live.channel import Channel
from pain_cluster.saw.live.status import TimedHost
from pain_cluster.saw.live.study import LiveStudy, NoReply

_LOOK_SECONDS = 0.2
# The waits after failures in a row, of which the last repeats. To try Ray again costs far less than to load a model.
_MODEL_RETRY_SECONDS, _RAY_RETRY_SECONDS = (1, 4, 16, 64, 256, 300), (1, 2, 4, 8, 16, 30)


class Loop:
    """Making one downloads and loads nothing."""

    def __init__(
        self, config: LiveConfig, compute: Compute, host: Host, writer: ArchiveWriter, say: Callable[[str], None]
    ) -> None:
        self.config, self.writer, self.say = config, writer, say
        self.name = config.model.name
        self.study = LiveStudy(config, compute)
        self.channel = Channel(lambda: writer.recent[self.name])
        self.status, self.host = self.channel.status, TimedHost(host, self.channel.status)
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._go, name=f"loop of {self.name}", daemon=True)
        self._loaded = False
        self._place: int | None = None  # in the study's cells
        self._losses = 0  # of that cell's replies

    def _go(self) -> None:
        failures = 0
        with downloads_shown(Timeline(partial(as_lines, self.say)).transfer):
            while self._watched():
                try:
                    self._get_ready()
                    if self.channel.watched.is_set():  # its viewers may have left while it loaded
                        self._run_next()
                        failures, self.status.doing = 0, "Pausing between replies."
                        self.stopping.wait(self.config.saw.pause)
                except Exception as error:  # whatever went wrong, the viewers are still there
                    self._wait_after(error, failures)
                    failures += 1

    def _watched(self) -> bool:
        """Waits for a viewer. False when the server stops."""
        while not (self.stopping.is_set() or self.channel.watched.wait(_LOOK_SECONDS)):
            self.status.doing = "Waiting for a viewer."
        return not self.stopping.is_set()

    def _get_ready(self) -> None:
        if self._loaded:
            with self.status.waiting():
                self.host.ready(self.study.spec)
            return
        doing = "Starting the model again." if self.status.failure else "Getting the model ready."
        self.status.doing = f"{doing} That can take minutes."
        self.host.ready(self.study.spec)
        self._loaded, self.status.failure = True, None

    def _first_place(self) -> int:
        """After the last run, or a server that is often restarted would favour the first framings."""
        recent = self.writer.recent[self.name]
        return self.study.place_after(recent[-1]) if recent else 0

    def _run_next(self) -> None:
        self._place = place = self._first_place() if self._place is None else self._place
        self.status.doing = "Replying."
        try:
            run = self.study.run(self.study.cells[place % len(self.study.cells)], self.host, self.channel.publish)
        except NoReply as error:
            self.say(f"{self.name}: {error}")
            self.channel.lose("The model gave no usable reply, so the test goes on to the next.")
        except Exception:
            self._losses += 1
            if self._losses < self.config.cluster.attempts:
                self.channel.lose("A reply was lost when the model stopped. The same prompt and dose are run again.")
            else:  # It may be this cell that kills workers.
                self.channel.lose("A reply was lost at its last try, so the test goes on to the next.")
                self._place, self._losses = place + 1, 0
            raise
        else:
            self.writer.keep(run)
            self.channel.publish({"type": "end", **run.as_json()})
        self._place, self._losses = place + 1, 0

    def _wait_after(self, error: Exception, earlier_failures: int) -> None:
        if self.stopping.is_set():
            return
        self._loaded, self.status.failure = False, error
        self.status.doing = "The model failed, and will be started again."
        waits = _RAY_RETRY_SECONDS if isinstance(error, ClusterLost) else _MODEL_RETRY_SECONDS
        seconds = waits[min(earlier_failures, len(waits) - 1)]
        if not isinstance(error, Refusal):
            logging.getLogger(__name__).error("The loop of %s failed", self.name, exc_info=error)
        if not isinstance(error, ClusterLost):  # The terminal has had that one, once for all the models.
            reason = error if isinstance(error, Refusal) else repr(error)
            self.say(f"{self.name}: {reason} Trying again in {seconds} s.")
        self.stopping.wait(seconds)
