"""What a route returns: tiles of replicates as a plan for the scheduler, and their fallback."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..errors import InputError, ReplicateError
from ..estimators.offers import Batched
from ..scheduler import Plan, Runner, check_cancelled
from ..tiles import DrawnAhead, Tile, joined, tiles
from .problem import Problem

Compute = Callable[[Runner, int, int], np.ndarray]
"""`compute(runner, start, stop)` gives a row of outputs for each of those replicates."""

Inputs = Callable[[int, int], Any]
"""`inputs(start, stop)` gives what a `Batched` takes for those replicates."""

FIRST_TILE = 128
"""The first tile has at most this many replicates, so that a short run computes few too many.
It has twice as many where the tiles are larger still, since those replicates are cheap."""


def planned(plan: Plan) -> Compute:
    """The computation whose units of work are the replicates."""
    return lambda runner, start, stop: runner.advance(plan, start, stop)


def with_row_fallback(problem: Problem[Any], compute: Compute, needed: bool = True) -> Compute:
    """`compute`, with any replicate that it leaves all NaN found again from its rows."""

    def checked(runner: Runner, start: int, stop: int) -> np.ndarray:
        rows = compute(runner, start, stop)
        if not len(again := np.isnan(rows[:, 0]).nonzero()[0]):
            return rows
        width, stage = problem.estimator.width, f"{start} to {start + len(rows)}"
        again = again[np.isnan(rows[again, :width]).all(axis=1)]
        if len(again) and (found := from_rows(problem, runner, stage, start + again)) is not None:
            rows = rows if rows.flags.writeable else rows.copy()
            rows[again, :width] = found
        return rows

    return checked if needed else compute


def from_rows(
    problem: Problem[Any], runner: Runner, stage: str, replicates: np.ndarray
) -> np.ndarray | None:
    """Those replicates by the reference computation, or None if the rows do not fit in memory."""
    try:
        reference = problem.in_memory("this needs the rows of a resample").reference
    except InputError:
        return None
    name = f"{problem.name}, from rows, {stage}"
    plan = one_by_one(name, lambda j: reference(int(replicates[j])))
    return runner.collect(plan, 0, len(replicates))


def in_tiles(problem: Problem[Any], batched: Batched, inputs: Inputs) -> Compute:
    """The computation that gives `batched` the `inputs` of one tile of replicates at a time."""
    name, count, size = problem.name, problem.draws.count, batched.size
    short = 2 * FIRST_TILE if size > 2 * FIRST_TILE else FIRST_TILE

    def outputs(drawn: DrawnAhead, tile: Tile) -> np.ndarray:
        """A vectorised function always gets the whole of a tile, even if only a part is wanted."""
        if not batched.vectorised:
            return batched.outputs(inputs(tile.start, tile.stop))
        with np.errstate(all="ignore"):
            return batched.outputs(drawn(tile.first, min(tile.end, count or tile.end)))[tile.wanted]

    def compute(start: int, stop: int) -> np.ndarray:
        last, found = -(-stop // size) * size, []
        of_tile = partial(outputs, DrawnAhead(inputs, min(last, count or last)))
        for tile in tiles(start, stop, size, short):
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
    return with_row_fallback(problem, planned(plan), batched.checked)


def by_reference(problem: Problem[Any]) -> Compute:
    """Each resample is built and evaluated on its own."""
    return planned(one_by_one(problem.name, problem.reference))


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
