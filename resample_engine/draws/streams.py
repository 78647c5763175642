"""From a run's seed to the keys of its random streams."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from ..caching import cached_property


def key_of(seed: int, purpose: object) -> int:
    """A 63-bit key. Keys for other seeds, however near, and for other purposes are unrelated."""
    digest = hashlib.blake2b(f"{seed:x}/{purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def generator(key: int, replicate: int) -> np.random.Generator:
    """A NumPy generator of the replicate's own."""
    return np.random.Generator(np.random.PCG64(_Seed(key, replicate)))  # type: ignore[arg-type]


class _Seed(ISpawnableSeedSequence):
    """It seeds a generator four times as fast as a `SeedSequence`, and spawns those."""

    def __init__(self, key: int, replicate: int) -> None:
        self.entropy = key, replicate

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        digest = hashlib.shake_128(b"%x/%x" % self.entropy).digest(8 * n_words)
        return np.frombuffer(digest, dtype, n_words)

    def spawn(self, n_children: int) -> list[Any]:
        return self._parent.spawn(n_children)

    @cached_property
    def _parent(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.entropy)


def library_seed(key: int, replicate: int) -> int:
    """A seed that is small enough for any library's `random_state`."""
    return key_of(key, replicate) >> 32
