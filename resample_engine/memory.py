"""How much memory is free, so that work which cannot fit is refused before it starts."""

from __future__ import annotations

from .errors import InputError

FIT_COPIES = 7
"""A resampled fit holds about this many arrays of its design's size at once."""
WORKING_COPIES = 5
"""Rows are loaded only if this many copies of them would fit in memory."""
_ALWAYS_FITS = 2**28
"""For fewer bytes than these, it is not worth asking how much memory is free."""


def free_memory() -> int:
    """Return the bytes that this process can still take, within any container's limit or ulimit."""
    import psutil
    from distributed.system import MEMORY_LIMIT

    used = psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, MEMORY_LIMIT - used)


def check_room_for_rows(rows: int, size: float, reason: str, advice: str) -> None:
    """Raise `InputError` if there is no room to work on `rows` that take `size` bytes."""
    if WORKING_COPIES * size > free_memory():
        raise InputError(
            f"The data are too large for this: {reason}, and working on {rows:,} rows "
            f"({size / 1e9:.2g} GB) takes more memory than is free. {advice}"
        )


def check_design_size(rows: int, columns: int, *, copies: int = FIT_COPIES) -> None:
    """Raise `InputError` if a design matrix of this shape is too large to be fitted in memory."""
    needed = 8 * rows * columns * copies
    if needed > _ALWAYS_FITS and needed > (free := free_memory()):
        raise InputError(
            f"The design has {rows:,} rows and {columns:,} columns. Working on it takes about "
            f"{needed / 1e9:.1f} GB of memory, and {max(free, 0) / 1e9:.1f} GB is free. "
            "Use fewer terms, categories with fewer levels, or a random sample of the rows "
            "(of whole clusters, if there are any)."
        )
