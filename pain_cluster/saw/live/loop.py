"""The live loop of one model: each framing at each dose, a pause after each reply, and round again."""

import logging
import threading
from collections.abc import Callable

from pain_cluster.errors import Refusal
from pain_cluster.preparation.compute import Compute
from pain_cluster.running.streaming import Host
from pain_cluster.saw.config import LiveConfig
from pain_cluster.saw.live.archive_writer import ArchiveWriter
from pain_cluster.saw.live.channel import Channel
from pain_cluster.saw.live.study import LiveStudy, NoReply
from pain_cluster.saw.script import Cell

_LOOK_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 300


class Loop:
    """Making one downloads and loads nothing."""

    def __init__(
        self, config: LiveConfig, compute: Compute, host: Host, writer: ArchiveWriter, say: Callable[[str], None]
    ) -> None:
        self.config, self.host, self.writer, self.say = config, host, writer, say
        self.name = config.model.name
        self.study = LiveStudy(config, compute)
        self.channel = Channel(lambda: writer.recent[self.name])
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._go, name=f"loop of {self.name}", daemon=True)

    def _go(self) -> None:
        failures, place = 0, None
        while self._watched():
            try:
                self.channel.status = "Getting the model ready. The first time, that can take minutes."
                self.host.ready(self.study.spec)
                if self.channel.watched.is_set():  # its viewers may have left while it loaded
                    place = self._first_place() if place is None else place
                    self._run(self.study.cells[place % len(self.study.cells)])
                    failures, place = 0, place + 1
                    self.channel.status = "Pausing between replies."
                    self.stopping.wait(self.config.saw.pause)
            except Exception as error:  # whatever went wrong, the viewers are still there
                failures += 1
                if place is not None and failures % self.config.cluster.attempts == 0:
                    place += 1  # in case it is this cell that kills workers
                self._wait_after(error, failures)

    def _watched(self) -> bool:
        """Waits for a viewer. False when the server stops."""
        while not (self.stopping.is_set() or self.channel.watched.wait(_LOOK_SECONDS)):
            self.channel.status = "Waiting for a viewer."
        return not self.stopping.is_set()

    def _first_place(self) -> int:
        """After the last run, or a server that is often restarted would favour the first framings."""
        recent = self.writer.recent[self.name]
        return self.study.place_after(recent[-1]) if recent else 0

    def _wait_after(self, error: Exception, failures: int) -> None:
        self.channel.publish({"type": "snapshot"})
        if self.stopping.is_set():
            return
        if not isinstance(error, Refusal):
            logging.getLogger(__name__).error("The loop of %s failed", self.name, exc_info=error)
        seconds = min(4 ** min(failures - 1, 5), _LONGEST_RETRY_SECONDS)
        self.say(f"{self.name}: {error if isinstance(error, Refusal) else repr(error)} Trying again in {seconds} s.")
        self.channel.status = "The model failed, and will be started again. The server's terminal gives the reason."
        self.stopping.wait(seconds)

    def _run(self, cell: Cell) -> None:
        self.channel.status = "Replying."
        try:
            run = self.study.run(cell, self.host, self.channel.publish)
        except NoReply as error:
            self.say(f"{self.name}: {error}")
            self.channel.publish({"type": "snapshot"})
            return
        self.writer.keep(run)
        self.channel.publish({"type": "end", **run.as_json()})
