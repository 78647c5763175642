"""The scheduler's front door: one `Runner` for each public call."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Generator, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import InputError, check_count
from .blas import OneThread
from .driver import drive
from .local import INLINE_SECONDS, Local, available_cores
from .pace import Pace
from .plan import ItemPlan, Plan
from .task import apply_to_each, call, inside_task


class Runner:
    """Runs the plans of one call. Use it as a context manager."""

    def __init__(
        self,
        *,
        workers: int | None = None,
        client: Any = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self._workers = None if workers is None else check_count("workers", workers)
        self._limits: list[OneThread] = []

    def __enter__(self) -> Runner:
        limit = OneThread()
        limit.__enter__()
        self._limits.append(limit)
        return self

    def __exit__(self, *exception: object) -> None:
        self._limits.pop().__exit__()

    def again(self) -> Runner:
        return Runner(workers=self._workers)

    def begin(self, seed: int | np.random.Generator | None, job: Callable[[], object]) -> int:
        if seed is None:
            return int.from_bytes(os.urandom(8)) >> 1
        if isinstance(seed, np.random.Generator):
            return int(seed.integers(2**63))
        if isinstance(seed, Integral) and not isinstance(seed, bool) and seed >= 0:
            return int(seed)
        raise InputError(f"seed={seed!r} must be a whole number from 0 up, or a NumPy Generator.")

    def stream(self, plan: Plan, start: int, stop: int) -> Generator[np.ndarray]:
        workers = 1 if inside_task() else self._workers or available_cores()
        yield from drive(Local(plan, workers), Pace(plan, start, stop), lambda units: None)

    def collect(self, plan: Plan, start: int, stop: int) -> np.ndarray:
        if start == stop or (
            plan.seconds is not None and plan.seconds * (stop - start) < INLINE_SECONDS
        ):
            return call(plan.compute, (start, stop))
        return np.concatenate(list(self.stream(plan, start, stop)))

    def map(
        self,
        name: str,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        *,
        holds_gil: bool = False,
        unit: str = "partitions",
    ) -> Generator[Any]:
        compute = functools.partial(apply_to_each, function)
        plan = ItemPlan(name, compute, holds_gil=holds_gil, unit=unit, items=list(items))
        for outputs in self.stream(plan, 0, len(plan.items)):
            yield from outputs
