"""The run of a test, which can also give its interval, keep only counts, or refine its p-values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...engine.problem import Problem
from ...engine.replicate import Replicator
from ...errors import InputError
from ...results.hypothesis import TestResult
from ...scheduler import Runner
from ..run import Run


@dataclass(frozen=True, eq=False)
class Profile:
    """How a test depends on its null values. Unless it says more, the test is run at each one.

    Attributes
    ----------
    estimates, nulls
        The tested values and their null values, on the scale of `null_value`.
    errors
        What the test divides the distance between those by: a standard error, or 1.
    pivotal
        Whether the replicates that are counted are the same at every null value.
    linear
        Whether those replicates are linear in the null value.
    ratios
        Gives those replicates' numerators and then their denominators, as in `ratios_between`.
    local
        Whether the test has power only near the estimate. Far from it, a few rows can make up all
        of a score, so the interval ends at the first null value that is rejected.
    """

    estimates: np.ndarray
    nulls: np.ndarray
    errors: np.ndarray | float = 1.0
    pivotal: bool = False
    linear: bool = False
    ratios: Callable[[], Replicator] | None = None
    local: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class TestRun(Run):
    """The origin of a `TestResult`.

    Attributes
    ----------
    names, how
        The names of the tested values, and how the test draws, in words.
    profile
        Says how the test depends on its null values, or gives None if it takes none.
    bounds
        For a test that inverts an interval, `bounds(rows, level)` gives that interval as 4 × k: its
        low and high ends, and then their Monte Carlo errors.
    limits
        `limits(run, result, level)` gives the test's confidence interval in the same form.
    counting
        `counting(run, n)` gives the run that keeps only counts, if n replicates are too many.
    rearrangement
        For a test that rearranges the data, it gives the problem that does so row by row.
    by_parts
        For a test of several parts, `by_parts(rows, change)` gives its result once each part's has
        been replaced by `change(run, result)`.
    refine
        `refine(runner, result)` gives the final result from that of the replicates.
    """

    names: tuple[str, ...] = ()
    how: str = ""
    profile: Callable[[], Profile | None] = lambda: None
    bounds: Callable[[np.ndarray, float], np.ndarray] | None = None
    limits: Callable[[TestRun, TestResult, float], np.ndarray] | None = None
    counting: Callable[[TestRun, int], Run | None] | None = None
    rearrangement: Callable[[], Problem[Any]] | None = None
    by_parts: Callable[..., TestResult] | None = None
    refine: Callable[[Runner, TestResult], TestResult] | None = None

    def then(self, change: Callable[[TestResult], TestResult]) -> TestRun:
        """Return the run whose result is `change` of this one's."""
        return replace(self, build=lambda rows, **fields: change(self.build(rows, **fields)))

    def without_shortcuts(self) -> TestRun:
        """Return the run whose interval is found by running the test at each null value."""

        def profile() -> Profile | None:
            known = self.profile()
            return known and Profile(known.estimates, known.nulls, known.errors)

        return replace(self, profile=profile)

    def confidence_limits(self, result: TestResult, level: float) -> np.ndarray:
        if self.limits is None:
            raise InputError(f"{result.title} takes no null_value, so it has no interval to give.")
        return self.limits(self, result, level)

    def _refined(self, runner: Runner, result: Any) -> Any:
        return result if self.refine is None else self.refine(runner, result)

    def _fit_for(self, n: int) -> Run:
        return (self.counting and self.counting(self, n)) or super()._fit_for(n)


def with_notes(result: TestResult, notes: Sequence[str]) -> TestResult:
    """Return the result with those of `notes` that it lacks."""
    return replace(result, remarks=tuple(dict.fromkeys([*result.remarks, *notes])))
