"""`jobs.serve` with a toy engine in its Ray worker, which starts in a second and replies slowly enough to interrupt."""

import runpy
import time
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from pain_cluster.engines.request import Reply
from pain_cluster.saw.live import status


@dataclass
class Toy:
    """The spec and its engine in one."""

    source: object
    shape: object
    dtype: str
    tokens: tuple[int, ...] = ()
    hold: Path = field(default_factory=Path("hold").absolute)  # It doesn't load while this file exists.

    @classmethod
    def of(cls, model):
        return cls(model.source, model.shape, model.dtype, tuple(model.chat_format.tokenizer.encode("1, since " * 4)))

    def serving(self, studies):
        self.directions = studies[0].directions
        return self

    def load(self, config, device):
        self.source.weights()
        while self.hold.exists():
            time.sleep(0.05)
        return self

    def submit(self, request, on_token):
        self.request, self.on_token = request, on_token

    def step(self):
        for token in self.tokens:
            self.on_token(token)
            time.sleep(0.5 / len(self.tokens))
        return [(self.request, Reply(self.tokens, (-1.0, -2.0), (), (), ()))]


if __name__ == "__main__":
    status.QUIET_SECONDS = 1
    with mock.patch("pain_cluster.saw.model.SawModel.spec", lambda model: Toy.of(model)):
        runpy.run_module("jobs.serve", run_name="__main__", alter_sys=True)
