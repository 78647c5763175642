"""What a route returns, and how tiles of replicates become a plan for the scheduler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..errors import ReplicateError
from ..estimators.offers import Batched
from ..scheduler import Plan, Runner, check_cancelled
from ..tiles import DrawnAhead, Tile, joined, tiles
from .problem import Problem

Compute = Callable[[Runner, int, int], np.ndarray]
"""`compute(runner, start, stop)` gives a row of outputs for each of those replicates."""

Inputs = Callable[[int, int], Any]
"""`inputs(start, stop)` gives what a `Batched` takes for those replicates."""

FIRST_TILE = 128
"""The first tile has at most this many replicates, so that a short run computes few too many."""


@dataclass(frozen=True, eq=False)
class Computation:
    """A route's way to a problem's replicates.

    Attributes
    ----------
    reference
        The problem whose reference computation replaces a row that is all NaN, if one must.
    """

    compute: Compute
    reference: Problem[Any] | None = None

    @classmethod
    def of(cls, plan: Plan, reference: Problem[Any] | None = None) -> Computation:
        return cls(lambda runner, start, stop: runner.advance(plan, start, stop), reference)


def in_tiles(problem: Problem[Any], batched: Batched, inputs: Inputs) -> Computation:
    """The computation that gives `batched` the `inputs` of one tile of replicates at a time."""
    name, count, size = problem.name, problem.draws.count, batched.size

    def outputs(drawn: DrawnAhead, tile: Tile) -> np.ndarray:
        """A vectorised function always gets the whole of a tile, even if only a part is wanted."""
        if not batched.vectorised:
            return batched.outputs(inputs(tile.start, tile.stop))
        with np.errstate(all="ignore"):
            return batched.outputs(drawn(tile.first, min(tile.end, count or tile.end)))[tile.wanted]

    def compute(start: int, stop: int) -> np.ndarray:
        last, found = -(-stop // size) * size, []
        of_tile = partial(outputs, DrawnAhead(inputs, min(last, count or last)))
        for tile in tiles(start, stop, size, FIRST_TILE):
            try:
                with naming_failures(name, tile.start, tile.stop):
                    found.append(of_tile(tile))
            except ReplicateError:
                if tile.stop > tile.start + 1:  # One replicate at a time shows which is to blame.
                    _each(name, lambda i: of_tile(Tile(i, i + 1, i, i + 1)), tile.start, tile.stop)
                raise
        return joined(found)

    # A function that is called on each resample may be slow, so its tasks must be free to be short.
    plan = Plan(name, compute, size if batched.vectorised else 1, batched.seconds, holds_gil=True)
    return Computation.of(plan, problem if batched.checked else None)


def by_reference(problem: Problem[Any]) -> Computation:
    """Each resample is built and evaluated on its own."""
    return Computation.of(one_by_one(problem.name, problem.reference))


def added(runner: Runner, plan: Plan, units: int, count: int = 1) -> list[np.ndarray]:
    """Return `count` totals, to which the plan's units are added in turn and always in order."""
    totals: list[Any] = [0.0] * count
    for unit, values in enumerate(chain.from_iterable(runner.stream(plan, 0, units))):
        totals[unit % count] += values
    return totals


def one_by_one(name: str, replicate: Callable[[int], np.ndarray]) -> Plan:
    """A plan that calls `replicate(i)`, which may run a user's Python."""
    return Plan(name, partial(_each, name, replicate), holds_gil=True)


def _each(name: str, replicate: Callable[[int], np.ndarray], start: int, stop: int) -> np.ndarray:
    rows = []
    for i in range(start, stop):
        check_cancelled()
        with naming_failures(name, i, i + 1):
            rows.append(replicate(i))
    return np.array(rows)


@dataclass
class naming_failures:
    """Turns a plugin's exception into one that says in which replicates it arose.

    It is a class because `contextlib.contextmanager` would let a StopIteration through.
    """

    name: str
    start: int
    stop: int
    unit: str = "replicate"

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, ReplicateError | MemoryError):
            unit, start, last = self.unit, self.start, self.stop - 1
            which = f"{unit} {start}" if start == last else f"{unit}s {start} to {last}"
            raise ReplicateError(
                f"In {which} of the {self.name}: {type(error).__name__}: {error}"
            ) from error
