"""An engine that answers at once, for measuring everything around the engine. Its answers mean nothing."""

import zlib
from dataclasses import dataclass

from pain_cluster.buttons.design import Design
from pain_cluster.chat.presses import first_tokens
from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import OnToken
from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.engines.request import Reply, Request
from pain_cluster.models.chat_format import ChatFormat


class InstantEngine:
    """Names one of the two buttons at random, which makes the versions of a chat part as often as they can."""

    capacity, batch_size = 2_000_000, 512

    def __init__(self, chat_format: ChatFormat, design: Design) -> None:
        self.answers = {}
        for pair in [*design.names, *(own.names for own in design.pairs.values() if own.names)]:
            x, y, _ = first_tokens(pair, chat_format)
            self.answers[x + y] = [(*chat_format.encode(name), chat_format.stop[0]) for name in pair]
        self.waiting: list[Request] = []

    def submit(self, request: Request, on_token: OnToken | None = None) -> None:
        self.waiting.append(request)

    def step(self) -> list[tuple[Request, Reply]]:
        requests, self.waiting = self.waiting, []
        return [(request, self._reply(request)) for request in requests]

    def _reply(self, request: Request) -> Reply:
        luck = zlib.crc32(repr((request.sampling, request.spans, len(request.tokens), *request.interventions)).encode())
        tokens = request.forced or self.answers[request.watch][luck >> 8 & 1]
        readouts = (luck / 2**32,) * len(tokens)
        return Reply(tokens, (-2.0 - readouts[0],) * len(request.watch), readouts, readouts, readouts, positions=1)

    def close(self) -> None:
        self.waiting.clear()


@dataclass(frozen=True, kw_only=True)
class InstantSpec(ModelSpec):
    design: Design

    def load(self, config: EngineConfig, device: str) -> InstantEngine:
        return InstantEngine(self.chat_format, self.design)
