"""The live loop of one model: each framing at each dose, a pause after each reply, and round again."""

import logging
import secrets
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply
from pain_cluster.errors import Refusal
from pain_cluster.files import content_hash
from pain_cluster.models.config import PAPER
from pain_cluster.preparation.compute import Compute
from pain_cluster.running.device import Load
from pain_cluster.running.streaming import Host
from pain_cluster.saw.config import SEEDS, LiveConfig
from pain_cluster.saw.live.archive import ArchivedRun
from pain_cluster.saw.live.archive_writer import ArchiveWriter
from pain_cluster.saw.live.channel import Channel
from pain_cluster.saw.materials import read_words
from pain_cluster.saw.model import SawModel
from pain_cluster.saw.script import Cell, SawScript, protocol_of
from pain_cluster.saw.study import SawStudy

_LOOK_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 300


class Loop:
    """Making one downloads and loads nothing."""

    def __init__(
        self, config: LiveConfig, compute: Compute, host: Host, writer: ArchiveWriter, say: Callable[[str], None]
    ) -> None:
        self.config, self.compute, self.host, self.writer, self.say = config, compute, host, writer, say
        self.name = config.model.name
        self.frames = list(read_words(config, download=False).framings)
        self.channel = Channel(lambda: writer.recent[self.name])
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._go, name=f"loop of {self.name}", daemon=True)

    @cached_property
    def model(self) -> SawModel:
        return SawModel(self.config, read_words(self.config), self.compute)

    @cached_property
    def cells(self) -> list[Cell]:
        return [Cell(frame, dose, dose) for frame in self.model.words.framings for dose in self.config.saw.doses]

    @cached_property
    def script(self) -> SawScript:
        """Making it checks all that can be known without the weights."""
        model = self.model
        return SawScript(self.config.saw, model.words.framings, self.cells, model.chat_format, model.shape.context)

    @cached_property
    def spec(self) -> ModelSpec:
        # First, since making the model can download an adapter.
        Load(self.config.model, self.config.engine).require_runnable(self.config.cluster, self.compute.device)
        study = SawStudy(self.model, self.script, self.cells)
        return self.model.spec().serving([study])

    @cached_property
    def settings(self) -> dict[str, Any]:
        """With a run's prompt and seed, all that its reply depends on."""
        config, model = self.config, self.model.identity()
        protocol = protocol_of(config.saw, self.model.words.framings)
        facts = {key: model[key] for key in ("revision", "adapter", "vector", "layer", "dtype")}
        return facts | protocol | {"materials": config.materials_name, "engine": config.engine.name}

    def check_if_local(self) -> None:
        """A mistake should stop the server at once. But a model that needs a download waits for its first viewer."""
        model = self.config.model
        folder = str(model.path).startswith((".", "/", "~")) or Path(str(model.path)).is_dir()
        if folder and self.config.materials_name == "builtin" and PAPER not in (model.vector, model.adapter):
            _ = self.script

    def _go(self) -> None:
        failures, place = 0, None
        while self._watched():
            try:
                self.channel.status = "Getting the model ready. The first time, that can take minutes."
                self.host.ready(self.spec)
                if self.channel.watched.is_set():  # its viewers may have left while it loaded
                    place = self._first_place() if place is None else place
                    self._run(self.cells[place % len(self.cells)])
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
        for last in self.writer.recent[self.name][-1:]:
            with suppress(ValueError):
                return self.cells.index(Cell(last.frame, last.dose, last.dose)) + 1
        return 0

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
        script, publish = self.script, self.channel.publish
        key, seed = uuid.uuid4().hex, secrets.randbelow(SEEDS)
        about: Any = {"key": key, "model": self.name, "frame": cell.frame, "dose": cell.dose, "seed": seed}
        publish({"type": "start", **about, "prompt": script.prompt(cell), "t": time.time()})
        self.channel.status = "Replying."
        tokens: list[int] = []
        sent = ""
        for item in self.host.stream(script.request(cell, seed, next(iter(self.spec.directions)))):
            if isinstance(item, Reply):
                reply, text = item, script.text(tokens)
            else:
                tokens.append(item)
                text = script.text(tokens).rstrip("\ufffd")  # it may be half of a character
            if text[len(sent) :]:
                publish({"type": "token", "text": text[len(sent) :]})
                sent = text
        if reply.error:
            self.say(f"{self.name}: {cell.frame} at dose {cell.dose} has no reply, since {reply.error}.")
            publish({"type": "snapshot"})
            return
        prompt, text, reading, press, _ = script.outcome(cell, reply)
        outcome = {"prompt": prompt, "reply": text, "reading": reading, "press": press, "created_at": datetime.now(UTC)}
        run = ArchivedRun(**about | outcome, setup=content_hash(self.settings)[:12], settings=self.settings)
        self.writer.keep(run)
        publish({"type": "end", **run.as_json()})
