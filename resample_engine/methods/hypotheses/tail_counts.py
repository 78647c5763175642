"""Tests that count their replicates in the tasks that compute them, and keep only the counts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from ...engine.plans import added
from ...engine.replicate import Replicator
from ...engine.studentized import StudentizedSums
from ...errors import InputError
from ...inference.pvalues import NullMoments, StepDown, Tails, count_tails
from ...results.hypothesis import TestResult
from ...results.tail_counts import TailCountsResult
from ...scheduler import Plan, Runner
from ...tiles import joined, spans, tile_size
from ..call import FIRST_REPLICATES, MOST_VALUES
from .run import TestRun

MOST_KEPT = 2**25
"""A test of several values keeps up to this many replicates × values, which is 256 MB."""

MANY_VALUES, MOST_KEPT_OF_MANY = 128, 2**22
"""A test of at least so many values keeps fewer, if `StudentizedSums` can count them."""

STANDARDISING = 9999
"""Max-T standardises each value by the mean and spread of up to this many random replicates."""

MOST_UNITS = 128
"""A range of replicates is cut into at most this many parts, since each returns all counts."""

Counts = Callable[[int, int], np.ndarray]
"""Gives the counts of a range of replicates, which add: a row for each of the tails, then the
totals, the hits of `StepDown`, and a row that starts with the number of failed replicates."""

Compare = Callable[[np.ndarray], np.ndarray]
"""Turns a route's rows into the values that are counted."""

Candidates = Callable[[], Iterable[StudentizedSums]]


def keeping_counts(
    compare: Compare, candidates: Candidates, run: TestRun, n: int
) -> TailCountsRun | None:
    """Return `run` as one that keeps only counts, if its `n` replicates are too many to keep."""
    size, many = n * run.width, run.width >= MANY_VALUES
    if n <= FIRST_REPLICATES or run.bounds or size <= (MOST_KEPT_OF_MANY if many else MOST_KEPT):
        return None
    rows = _rows(run.replicator, 0, FIRST_REPLICATES)
    first = run.build(rows, origin=None, route=run.replicator.route)
    if len(first.names) < 2 or first.inversion is not None or not first.joint:
        return None
    found = next(filter(None, (_Match.of(first, each) for each in candidates())), None)
    if found is None and size <= MOST_KEPT:
        return None
    given = {field.name: getattr(run, field.name) for field in fields(run)}
    given |= {"rows": rows, "counting": None}
    return TailCountsRun(**given, compare=compare, first=first, match=found)


@dataclass(frozen=True, eq=False)
class _Match:
    """Studentized sums that rise in step with a test's values, which are `intercept` + `slope` × t.

    Attributes
    ----------
    observed, tolerance
        Those of the test, on the scale of the sums.
    """

    sums: StudentizedSums
    observed: np.ndarray
    tolerance: np.ndarray
    intercept: np.ndarray
    slope: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, first: TestResult, sums: StudentizedSums) -> _Match | None:
        """Return the match, if it holds for the data and for each of the `first` replicates."""
        if first.alternative == "balanced":
            return None
        values = np.vstack(first.compared)
        t = sums.values(np.vstack([sums.given, sums.tile(0, len(values) - 1)]))
        defined = ~np.isnan(values[0])
        observed = np.where(defined, t[0], np.nan)
        # A huge t has lost its digits, so it is only required to be matched by one of its sign.
        usable = np.abs(t) < 100
        if (defined & ~usable & (np.sign(t) != np.sign(values)) & ~np.isnan(values)).any():
            return None
        usable &= defined
        counts = usable.sum(axis=0)
        x, y = np.where(usable, t, 0), np.where(usable, values, 0)
        centres = x.sum(axis=0) / counts, y.sum(axis=0) / counts
        x, y = (x - centres[0]) * usable, (y - centres[1]) * usable
        squares = np.einsum("ij,ij->j", x, x)
        varies = squares > 1e-6
        slope = np.where(varies, np.einsum("ij,ij->j", x, y) / squares, np.nan)
        intercept = centres[1] - slope * centres[0]
        allowed = 1e-7 * slope + first.tolerance
        fits = (slope > 0) & (np.abs(y - slope * x).max(axis=0) <= allowed)
        if first.alternative == "absolute":
            fits &= np.abs(intercept) <= allowed
        steady = np.abs(y).max(axis=0) <= np.nanmax(slope, initial=0) * 1e-3 + first.tolerance
        if not (varies.any() and np.where(varies, fits, steady | ~defined).all()):
            return None
        size = np.nan_to_num(np.abs(observed))
        tolerance = np.fmax(first.tolerance / slope, 1e-9 * (1 + size) + 1e-13 * size**3)
        return cls(sums, observed, tolerance, intercept, slope)

    def step_down(self, alternative: str, moments: tuple[Any, Any] | None) -> StepDown:
        """Return max-T, given the values' null means and spreads if the sums need them."""
        mean, spread = np.zeros(len(self.slope)), np.ones(len(self.slope))
        if moments is not None:
            known = ~np.isnan(self.slope)
            mean = np.where(known, (moments[0] - self.intercept) / self.slope, self.observed)
            spread = np.where(known, moments[1] / self.slope, spread)
        return StepDown.of(self.observed, mean, spread, alternative, self.tolerance)


@dataclass(frozen=True, eq=False, kw_only=True)
class TailCountsRun(TestRun):
    """A run whose `rows` are only its first few.

    Attributes
    ----------
    first
        The test of those rows, which gives the tolerance for ties.
    match
        The quicker way to the counts, if there is one.
    reached, counts
        How many replicates have been counted, and their `Counts`.
    steps, counter
        What they were counted by.
    """

    compare: Compare
    first: TestResult
    match: _Match | None
    reached: int = 0
    counts: Any = 0.0
    steps: StepDown | None = None
    counter: Counts | None = None

    def whole(self) -> TestResult:
        """Return the test with all of its replicates."""
        if self.reached * self.width > MOST_VALUES:
            raise InputError(
                f"The null distribution has {self.reached:,} resamples of {self.width:,} numbers, "
                f"more than the {MOST_VALUES:,} that a result can hold. For its first rows, "
                f"use the same seed and n_resamples={MOST_VALUES // self.width:,} or fewer."
            )
        with self.runner.again() as runner:
            self.check_unchanged(runner, "compute its null distribution")
            rows = self.replicator(runner, 0, self.reached)
        return self.build(rows, origin=None, route=self.replicator.route)  # type: ignore[no-any-return]

    def _fit_for(self, n: int) -> TailCountsRun:
        return self

    def _reaching(self, runner: Runner, count: int) -> TailCountsRun:
        run = self
        if self.counter is None or self._standardising(count) != self._standardising(self.reached):
            run = self._prepared(runner, self._standardising(count))
        assert run.counter is not None
        name = f"{self.first.title}, counts"
        counts = run.counts + _added(runner, name, run.counter, run.reached, count)
        return replace(run, reached=count, counts=counts)

    def _standardising(self, count: int) -> int:
        """Return how many replicates standardise the values. Enumerated ones are not a sample."""
        if self.match is not None and self.match.sums.standardised:
            return 0
        return count if self.count else min(count, STANDARDISING)

    def _prepared(self, runner: Runner, standardising: int) -> TailCountsRun:
        """Return the run with nothing counted yet, and with the means to count."""
        first, match, moments = self.first, self.match, None
        (observed, replicates), alternative = first.compared, first.alternative
        summed = partial(_summed, self.replicator, self.compare, self.width)
        if standardising:
            frame, name = NullMoments.of(observed, replicates), f"{first.title}, moments"
            sums = _added(runner, name, partial(summed, frame.sums), 0, standardising)
            moments = frame.moments(sums, first.exact)
        if match is not None:
            steps = match.step_down(alternative, moments)
            counter = match.sums.counter(match.observed, match.tolerance, alternative, steps)
        else:
            assert moments is not None
            steps = StepDown.of(observed, *moments, alternative, first.tolerance)
            tails = partial(
                count_tails, observed, alternative=alternative, tolerance=first.tolerance
            )
            counter = partial(summed, partial(_counts, tails, steps))
        return replace(self, reached=0, counts=0.0, steps=steps, counter=counter)

    def _built(self) -> TailCountsResult:
        assert self.steps is not None
        *tails, totals, hits, failed = self.counts.astype(np.int64)
        plain = Tails(counts=np.array(tails), totals=totals, exact=self.first.exact)
        counts = {
            "tails": plain.counts,
            "totals": totals,
            "steps": self.steps.tails(hits[: len(self.steps.order)], plain).counts,
            "run": self.reached,
            "failed": int(failed[0]),
        }
        route = "studentized sums" if self.match else self.first.route
        test = replace(self.first, origin=self, route=route)
        return TailCountsResult.like(test, counts, self._first_of)

    def _first_of(self, n: int, places: np.ndarray) -> np.ndarray:
        def chosen(rows: np.ndarray) -> np.ndarray:
            return self.build(rows, origin=None).null_distribution[:, places]  # type: ignore[no-any-return]

        return joined(list(_blocks(self.replicator, chosen, self.width, 0, n)))


def _rows(replicator: Replicator, start: int, stop: int) -> np.ndarray:
    """Return some replicates, computed in this thread and not checkpointed."""
    with Runner(workers=1, progress=False) as runner:
        return replicator(runner, start, stop)


def _blocks(
    replicator: Replicator, compare: Compare, width: int, start: int, stop: int
) -> Iterable[np.ndarray]:
    """Yield the counted values of a range of replicates, a few megabytes at a time."""
    for low, high in spans(start, stop, tile_size(width, 2**14, 2**21)):
        yield np.ascontiguousarray(compare(_rows(replicator, low, high)))


def _summed(
    replicator: Replicator, compare: Compare, width: int, sums: Compare, start: int, stop: int
) -> np.ndarray:
    """Return the total of `sums` over the blocks of a range of replicates."""
    return sum(map(sums, _blocks(replicator, compare, width, start, stop)))  # type: ignore[return-value]


def _counts(tails: Callable[..., Tails], steps: StepDown, values: np.ndarray) -> np.ndarray:
    """Return the `Counts` of one block of replicates."""
    found, last = tails(values, exact=False), np.zeros((2, values.shape[1]))
    last[0, : len(steps.order)] = steps.hits(values)
    if (failing := steps.order[found.totals[steps.order] < len(values)]).size:
        last[1, 0] = np.isnan(values[:, failing]).any(axis=1).sum()
    return np.vstack([found.counts, found.totals, last])


def _added(runner: Runner, name: str, counts: Counts, start: int, stop: int) -> np.ndarray:
    """Return the sum of `counts` over the range. Its parts depend on the range alone."""
    lows = range(start, stop, 256 << ((stop - start - 1) // (256 * MOST_UNITS)).bit_length())

    def parts(first: int, end: int) -> np.ndarray:
        return np.array([counts(low, min(low + lows.step, stop)) for low in lows[first:end]])

    plan = Plan(f"{name}, {start} to {stop}", parts, holds_gil=True, unit="parts")
    return added(runner, plan, len(lows))[0]
