"""The uniform draws of a CUDA `torch.Generator`, computed anywhere and in any order."""

import numpy as np
from numpy.typing import ArrayLike

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint64(0x9E3779B9), np.uint64(0xBB67AE85)


def uniform(seeds: ArrayLike, indices: ArrayLike) -> np.ndarray:
    """Draw `indices[i]` of stream `seeds[i]`: word 0 of Philox4x32-10 (Salmon et al., 2011), as float32 in [0, 1)."""
    seed, a = np.broadcast_arrays(*(np.atleast_1d(np.asarray(x, np.uint64)) for x in (seeds, indices)))
    low_key, high_key = seed & _LOW, seed >> _HALF
    b = c = d = np.zeros_like(a)
    for _ in range(10):
        first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b, c, d = (second >> _HALF) ^ b ^ low_key, second & _LOW, (first >> _HALF) ^ d ^ high_key, first & _LOW
        low_key, high_key = (low_key + _KEY_STEPS[0]) & _LOW, (high_key + _KEY_STEPS[1]) & _LOW
    draws = a.astype(np.float32) * np.float32(2**-32) + np.float32(2**-33)
    return np.where(draws == 1, np.float32(0), draws)
