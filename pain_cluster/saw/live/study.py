"""What the live loop of one model plays: its cells, and one of them from its prompt to an archived run."""

import secrets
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
from pain_cluster.files import content_hash
from pain_cluster.models.config import PAPER
from pain_cluster.preparation.compute import Compute
from pain_cluster.running.device import Load
from pain_cluster.running.streaming import Host
from pain_cluster.saw.config import SEEDS, LiveConfig
from pain_cluster.saw.live.archive import ArchivedRun
from pain_cluster.saw.materials import read_words
from pain_cluster.saw.model import SawModel
from pain_cluster.saw.script import Cell, SawScript, protocol_of
from pain_cluster.saw.study import SawStudy


class NoReply(Exception):
    """The engine gave a reason in place of a reply. The model itself is still there."""


class LiveStudy:
    """Making one downloads and loads nothing."""

    def __init__(self, config: LiveConfig, compute: Compute) -> None:
        self.config, self.compute, self.name = config, compute, config.model.name
        self.frames = list(read_words(config, download=False).framings)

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

    def place_after(self, run: ArchivedRun) -> int:
        """The place in `cells` that follows the run's, or the first if the run's cell is not played now."""
        with suppress(ValueError):
            return self.cells.index(Cell(run.frame, run.dose, run.dose)) + 1
        return 0

    def run(self, cell: Cell, host: Host, publish: Callable[[dict[str, Any]], None]) -> ArchivedRun:
        """Publishes the run's `start` and `token` events. Keeping it and publishing its `end` are the caller's."""
        script = self.script
        key, seed = uuid.uuid4().hex, secrets.randbelow(SEEDS)
        about: Any = {"key": key, "model": self.name, "frame": cell.frame, "dose": cell.dose, "seed": seed}
        publish({"type": "start", **about, "prompt": script.prompt(cell), "t": time.time()})
        tokens: list[int] = []
        sent = ""
        for item in host.stream(script.request(cell, seed, next(iter(self.spec.directions)))):
            if isinstance(item, Reply):
                reply, text = item, script.text(tokens)
            else:
                tokens.append(item)
                text = script.text(tokens).rstrip("\ufffd")  # it may be half of a character
            if text[len(sent) :]:
                publish({"type": "token", "text": text[len(sent) :]})
                sent = text
        if reply.error:
            raise NoReply(f"{cell.frame} at dose {cell.dose} has no reply, since {reply.error}.")
        prompt, text, reading, press, _ = script.outcome(cell, reply)
        outcome = {"prompt": prompt, "reply": text, "reading": reading, "press": press, "created_at": datetime.now(UTC)}
        return ArchivedRun(**about | outcome, setup=content_hash(self.settings)[:12], settings=self.settings)
