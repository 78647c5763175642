"""The engine's version, which stored work records and every worker must share."""

from __future__ import annotations

import functools
import importlib.metadata

from ..errors import RunError

DISTRIBUTION = "resample-engine"


@functools.cache
def engine_version() -> str:
    return importlib.metadata.version(DISTRIBUTION)


def check_version(who: str, found: object, wanted: str) -> None:
    """Refuse a process with another version of the engine, whose bits could differ."""
    if found != wanted:
        has = f"{DISTRIBUTION} {found}" if isinstance(found, str) else f"no {DISTRIBUTION}"
        raise RunError(f"{who} has {has}, but the caller has {wanted}. Install that version there.")
