"""Interventions as a researcher's own hook script would do them, in float64 and with none of the product's code."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from pain_cluster import Ablate, Add, Cap


class Step(NamedTuple):
    kind: str
    vector: np.ndarray
    layers: tuple
    number: float = 1.0
    start: int = 0
    end: int | None = None

    def ours(self):
        where = {"layers": self.layers, "start": self.start, "end": self.end}
        if self.kind == "ablate":
            return Ablate(self.vector, **where)
        return (
            Add(self.vector, strength=self.number, **where)
            if self.kind == "add"
            else Cap(self.vector, limit=self.number, **where)
        )

    def applied(self, h):
        """To [positions, width]."""
        h, v = h.copy(), self.vector.astype(np.float64)
        part = h[self.start : self.end]
        if self.kind == "add":
            part += self.number * v
        elif self.kind == "cap":
            unit = v / np.linalg.norm(v)
            part -= np.maximum(part @ unit - self.number, 0)[:, None] * unit
        elif len(part):
            rows = np.atleast_2d(v)
            part -= np.linalg.lstsq(rows.T, part.T, rcond=1e-6)[0].T @ rows
        return h


@torch.inference_mode()
def forward(model, blocks, tokens, steps):
    """The logits [positions, vocabulary], and what each block hands on [layers, positions, width]."""
    streams = []

    def hook(layer, _, __, output):
        h = output[0].double().cpu().numpy()
        for step in steps:
            h = step.applied(h) if layer in step.layers else h
        streams.append(h)
        return torch.tensor(h[None]).to(output)

    with ExitStack() as hooks:
        for layer, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_hook(partial(hook, layer)))
        logits = model(input_ids=torch.tensor([tokens], device=model.device), use_cache=False).logits[0]
    return logits.cpu().numpy(), np.stack(streams)


def assert_greedy(model, blocks, prompt, reply, steps):
    """Each token is the likeliest, or within rounding of it. It gives the streams of the prompt's positions."""
    logits, streams = forward(model, blocks, [*prompt, *reply[:-1]], steps)
    for row, token in zip(logits[len(prompt) - 1 :], reply, strict=True):
        assert row[token] > row.max() - 1e-3
    return streams[:, : len(prompt)]


def assert_close(ours, theirs, scale):
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * max(np.abs(scale).max(), 1), rtol=0)
