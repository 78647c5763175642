"""Passes over data in memory that cost less than sending the data: they use threads here."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from . import clients
from .driver import drive
from .local import INLINE_SECONDS, Local, available_cores
from .pace import Pace
from .plan import ItemPlan
from .task import apply_to_each, inside_task

workers: ContextVar[int | None] = ContextVar("workers", default=1)
"""The option of the call that is running."""


def cores(asked: int | None) -> int:
    """How many to use here. Within a task, ours or the user's, the others are spoken for."""
    nested = inside_task() or (asked is None and clients.inside_dask_task())
    return 1 if nested else asked or available_cores()


def map_nearby(
    function: Callable[[Any], Any], items: Sequence[Any], seconds: float
) -> Iterator[Any]:
    """``function(item)`` for each item, in order. `seconds` is a guess of the time for them all."""
    if len(items) < 2 or seconds < INLINE_SECONDS:
        return (function(item) for item in items)
    compute = partial(apply_to_each, function)
    return _outputs(ItemPlan("", compute, seconds=seconds / len(items), items=items))


def _outputs(plan: ItemPlan) -> Iterator[Any]:
    backend, pace = Local(plan, cores(workers.get())), Pace(plan, 0, len(plan.items))
    with contextlib.closing(drive(backend, pace, lambda units: None)) as tasks:
        for outputs in tasks:
            yield from outputs
