"""From a run's seed to the keys of its random streams."""

from __future__ import annotations

import hashlib

import numpy as np


def key_of(seed: int, purpose: object) -> int:
    """A 63-bit key. Keys for other seeds, however near, and for other purposes are unrelated."""
    digest = hashlib.blake2b(f"{seed:x}/{purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def generator(key: int, replicate: int) -> np.random.Generator:
    """A NumPy generator of the replicate's own."""
    return np.random.default_rng([key, replicate])


def library_seed(key: int, replicate: int) -> int:
    """A seed that is small enough for any library's `random_state`."""
    return key_of(key, replicate) >> 32
