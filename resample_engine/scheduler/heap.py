"""Keeps glibc from handing each freed tile back to the system, which can double a run's time."""

import contextlib
import ctypes
import functools
import os
import platform
from collections.abc import Iterator

_TRIM, _MMAP = -1, -3  # From malloc.h.
_TILES = 30 << 20

# By default, glibc keeps blocks up to the size of the largest that it has seen freed.
bytes(_TILES)

_holders: list[None] = []


@contextlib.contextmanager
def keeping_tiles() -> Iterator[None]:
    """Dask's nanny turns that default off in its workers. It is back on while our tasks run."""
    theirs = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not theirs.isdecimal() or int(theirs) > _TILES or platform.libc_ver()[0] != "glibc":
        yield
        return
    _holders.append(None)
    _set_limits(2 * _TILES, _TILES)
    try:
        yield
    finally:
        _holders.pop()
        if not _holders:
            _set_limits(int(theirs), 128 << 10)


def _set_limits(trim: int, mmap: int) -> None:
    _libc().mallopt(_TRIM, trim)
    _libc().mallopt(_MMAP, mmap)


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
