"""How much memory is free, so that work which cannot fit is refused before it starts."""

from __future__ import annotations


def free_memory() -> int:
    """Return the bytes that this process can still take, within any container's limit or ulimit."""
    import psutil
    from distributed.system import MEMORY_LIMIT

    used = psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, MEMORY_LIMIT - used)
