"""Engines and requests on the conformance models, with nothing but torch, transformers and peft imported."""

from contextlib import closing
from pathlib import Path

import numpy as np

from pain_cluster.engines.config import EngineConfig
from pain_cluster.engines.engine import Setup
from pain_cluster.engines.loading import load_engine
from pain_cluster.engines.request import Request, Sampling, Span

KIT = Path(__file__).parents[1] / "data" / "conformance"


def setup_of(family, **changes):
    directions = np.random.default_rng(0).normal(0, 0.2, (2, 64)).astype(np.float32)
    settings = {
        "weights": str(KIT / family / "model"),
        "adapter": None if family == "gemma2" else str(KIT / family / "adapter"),
        "device": "cpu",
        "dtype": "float32",
        "layer": 1,
        "monitor_layer": 3,
        "directions": dict(zip("ab", directions, strict=True)),
        "max_length": 256,
    }
    return Setup(**settings | changes)


def engine_of(setup, **config):
    return closing(load_engine(setup, EngineConfig(**config)))


def probe(length, *spans, seed=0, temperature=0.7, max_tokens=5):
    """Probes with the same seed have the same tokens."""
    tokens = tuple(np.random.default_rng(seed).integers(12, 700, 256)[:length].tolist())
    sampling = Sampling(temperature, 0.95, 0, 1000 + seed, 3)
    return Request(tokens, max_tokens, tuple(Span(*span) for span in spans), sampling, (), tokens[:8], "a")


# Spans that start and end inside blocks, at their edges and among the generated tokens.
MIXED = [
    probe(90),
    probe(90, (0, 95, "a", 2.0)),
    probe(90, (0, 40, "a", 2.0)),
    probe(70, (5, 32, "b", -1.5), (48, 72, "a", 1.0), seed=1),
    probe(49, (48, 54, "b", 3.0), seed=2, temperature=0),
    probe(130, (17, 101, "a", 0.5), seed=3),
]
