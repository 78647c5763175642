"""Every use of another library's private names. Each has a test in tests/test_compat.py."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from typing import Any


def guard_numba_cache(dispatcher: Any, stamp: bytes) -> None:
    """Make a Numba function load cached machine code only if it is whole and has this stamp."""
    cache = dispatcher._cache
    cache._cache_file = _GuardedCacheFile(cache._cache_file, stamp)


class _GuardedCacheFile:
    """Numba's cache file, with a digest of the stamp and the machine code beside each entry."""

    def __init__(self, file: Any, stamp: bytes) -> None:
        self._file, self._stamp = file, stamp
        self.flush = file.flush

    def load(self, key: Any) -> Any:
        try:
            if (entry := self._file.load((key, "guarded"))) is not None:
                digest, code = entry
                return pickle.loads(code) if digest == self._digest(code) else None
        except Exception:  # A damaged pickle can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
        return None

    def save(self, key: Any, compiled: Any) -> None:
        code = self._file._dump(compiled)
        with contextlib.suppress(Exception):  # The kernel works even if the disk is full.
            self._file.save((key, "guarded"), (self._digest(code), code))

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).digest()


def is_inherited(client: Any) -> bool:
    """Whether a Dask client came from a parent process through a fork, and so cannot be used.

    A client's id ends in a UUID whose clock sequence is the low 14 bits of its process's id.
    """
    try:
        made = uuid.UUID(client.id[-36:])
    except ValueError:
        return False
    return made.version == 1 and made.clock_seq != os.getpid() & 0x3FFF


def inside_dask_task() -> bool:
    """Whether this thread is running a task of a Dask worker."""
    state = getattr(sys.modules.get("distributed.worker"), "thread_state", None)
    return hasattr(state, "execution_state")
