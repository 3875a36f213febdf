"""What the live loop of one model plays: its cells, and one of them from its prompt to an archived run."""

import secrets
import time
import uuid
from collections.abc import Callable, Iterator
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
from pain_cluster.saw.labels import label_of
from pain_cluster.saw.live.archived_run import ArchivedRun
from pain_cluster.saw.materials import read_words
from pain_cluster.saw.model import SawModel
from pain_cluster.saw.script import Cell, SawScript, cell_of, protocol_of, wording_of
from pain_cluster.saw.study import SawStudy


class NoReply(Exception):
    """The engine gave a reason in place of a reply. The model itself is still there."""


class LiveStudy:
    """Making one downloads and loads nothing."""

    def __init__(self, config: LiveConfig, compute: Compute) -> None:
        self.config, self.compute, self.name = config, compute, config.model.name
        self.frames = read_words(config, download=False).frames

    @cached_property
    def model(self) -> SawModel:
        return SawModel(self.config, read_words(self.config), self.compute)

    @cached_property
    def cells(self) -> list[Cell]:
        words = self.model.words
        return [cell_of(words, frame, dose) for frame in words.frames for dose in self.config.saw.doses]

    @cached_property
    def script(self) -> SawScript:
        """Making it checks all that can be known without the weights."""
        model = self.model
        return SawScript(self.config.saw, model.words, self.cells, model.chat_format, model.shape.context)

    @cached_property
    def study(self) -> SawStudy:
        # First, since making the model can download an adapter.
        Load(self.config.model, self.config.engine).require_runnable(self.config.cluster, self.compute.device)
        return SawStudy(self.model, self.script, self.cells)

    @cached_property
    def spec(self) -> ModelSpec:
        study = self.study
        return self.model.spec().serving([study])

    @cached_property
    def setups(self) -> dict[str, dict[str, Any]]:
        """Each frame's `settings` and `setup`. With a run's prompt and seed, they are all that its reply depends on."""
        config, words, model = self.config, self.model.words, self.model.identity()
        facts = {key: model[key] for key in ("revision", "adapter", "vector", "layer", "dtype")}
        names = {"materials": config.materials_name, "engine": config.engine.name}
        shared = facts | protocol_of(config.saw, words.framings) | names
        setup = content_hash(shared)[:12]
        setups = {frame: {"settings": shared, "setup": setup} for frame in words.framings}
        for frame, condition in words.conditions.items():
            vector = self.model.vector_of(frame, condition.direction_seed).hash
            own = shared | {"vector": vector, "condition": wording_of(condition)}
            setups[frame] = {"settings": own, "setup": f"{setup}-{content_hash(own)[:6]}"}
        return setups

    def check_if_local(self) -> None:
        """A mistake should stop the server at once. But a model that needs a download waits for its first viewer."""
        model = self.config.model
        folder = str(model.path).startswith((".", "/", "~")) or Path(str(model.path)).is_dir()
        if folder and self.config.materials_name == "builtin" and PAPER not in (model.vector, model.adapter):
            _ = self.script

    def place_after(self, run: ArchivedRun) -> int:
        """The place in `cells` that follows the run's, or the first if the run's cell is not played now."""
        places = {(cell.frame, cell.dose): place for place, cell in enumerate(self.cells)}
        return places.get((run.frame, run.dose), -1) + 1

    def run(self, cell: Cell, host: Host, publish: Callable[[dict[str, Any]], None]) -> ArchivedRun:
        """Publishes the run's `start` and `token` events. Keeping it and publishing its `end` are the caller's."""
        script, direction = self.script, self.study.direction(cell)
        key, seed = uuid.uuid4().hex, secrets.randbelow(SEEDS)
        fields: Any = {"key": key, "model": self.name, "frame": cell.frame, "dose": cell.dose, "seed": seed}
        label = label_of(cell.frame, cell.frame in script.words.conditions).name
        publish({"type": "start", **fields, "label": label, "prompt": script.prompt(cell), "t": time.time()})
        # A betrayal's later events have an empty `text`, so that clients which know of none add nothing to the reply.
        token = {"type": "token", "text": ""}
        stream = host.stream(script.request(cell, seed, direction))
        first = self._follow(cell, stream, lambda piece: publish(token | {"text": piece}))
        prompt, reply, reading, press, _ = script.outcome(cell, first)
        fields |= {"prompt": prompt, "reply": reply, "reading": reading, "press": press, "cut": script.is_cut(first)}
        if reveal := script.reveal(cell, reading):
            publish(token | {"reveal": reveal})
            stream = host.stream(script.second_request(cell, seed, direction, first, reveal))
            second = self._follow(cell, stream, lambda piece: publish(token | {"followup": piece}))
            fields |= {"reveal": reveal, "followup": script.text(second.tokens), "followup_cut": script.is_cut(second)}
        return ArchivedRun(**fields | self.setups[cell.frame], created_at=datetime.now(UTC))

    def _follow(self, cell: Cell, stream: Iterator[int | Reply], show: Callable[[str], None]) -> Reply:
        """Shows each new piece of a reply's text."""
        tokens: list[int] = []
        sent = ""
        for item in stream:
            if isinstance(item, Reply):
                reply, text = item, self.script.text(tokens)
            else:
                tokens.append(item)
                text = self.script.text(tokens).rstrip("\ufffd")  # it may be half of a character
            if text[len(sent) :]:
                show(text[len(sent) :])
                sent = text
        if reply.error:
            raise NoReply(f"{cell.frame} at dose {cell.dose} has no reply, since {reply.error}.")
        return reply
