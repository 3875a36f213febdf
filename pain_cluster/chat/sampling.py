"""How the answers in a chat are sampled. The defaults are the paper's."""

import zlib
from dataclasses import dataclass

from pain_cluster.engines.request import LEAST_TEMPERATURE, Sampling
from pain_cluster.errors import require
from pain_cluster.fields import setting

SEEDS_A_PASS = 100_000


@dataclass
class SamplingConfig:
    temperature: float = setting(0.7, "of sampled tests; at 0 they take the likeliest token", ge=0)
    top_p: float = setting(0.95, "the share of probability that a token is drawn from; 1 is all", gt=0, le=1)

    def __post_init__(self) -> None:
        require(
            not 0 < self.temperature < LEAST_TEMPERATURE,
            f"protocol.temperature must be 0, or at least {LEAST_TEMPERATURE:g}.",
        )

    def sampling(self, seed: int = 0, first_draw: int = 0) -> Sampling:
        return Sampling(self.temperature, self.top_p, 0, seed, first_draw)


def stream_seed(seed: int, key: str) -> int:
    """The paper's `gen_seed`. Chats with the same seed and key share their draws."""
    return (seed * 1000003 + (zlib.crc32(key.encode()) & 0x7FFFFFFF)) % 2**62
