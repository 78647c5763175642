"""A test's confidence interval: the null values that it does not reject, on the same draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import InputError
from ...inference.acceptance import PValues, accepted_range, ratios_between
from ...inference.pvalues import count_tails, proportion_error
from ...results.hypothesis import TestResult
from ...scheduler import Runner
from ..call import Call
from .options import Options
from .run import Profile, TestRun

Setup = Callable[[Call, Options], TestRun]
"""Sets up the test of a call's statistic."""

_SIDES = {"greater": (-1,), "less": (1,)}


def invertible(setup: Setup, call: Call, options: Options) -> TestRun:
    """Return `setup(call, options)`, with the means to find its confidence interval."""

    def limits(run: TestRun, result: TestResult, level: float) -> np.ndarray:
        def compute(runner: Runner) -> np.ndarray:
            again = replace(call, runner=runner)
            return _Inversion(setup, again, options, run, result).limits(level)

        return call.later(compute)()  # type: ignore[no-any-return]

    run = setup(call, options)
    return run if run.limits else replace(run, limits=limits)


@dataclass(frozen=True, eq=False)
class _Inversion:
    """A finished test, and the `setup` that makes it again at other null values."""

    setup: Setup
    call: Call
    options: Options
    run: TestRun
    result: TestResult

    def limits(self, level: float) -> np.ndarray:
        """Return the low and high ends, and then their Monte Carlo errors, as 4 × k."""
        if (profile := self.run.profile()) is None:
            raise InputError(
                f"This test of {self.call.estimator.form.name} takes no null_value, so it has no "
                "interval to give. Use that of rs.bootstrap or of rs.bootstrap_test."
            )
        run, result, pvalues = self.run, self.result, self.result.tails.pvalues
        rests_on_own_null = not (profile.pivotal or profile.linear or profile.ratios or run.bounds)
        # Where only one null value can be imposed, all the others are tested by an interval.
        if rests_on_own_null and (other := self._at(profile, profile.estimates)).bounds:
            result = other.start(result.n_resamples)
            run = result.origin  # type: ignore[assignment]
        counted, limits = ~np.isnan(pvalues), np.full((4, len(pvalues)), np.nan)
        if run.bounds is not None and run.rows is not None and result.inversion is not None:
            counted &= ~(used := result.inversion["used"])
            limits[:, used] = run.bounds(run.rows, level)[:, used]
        alpha = 1 - level + 1e-12
        if counted.any():
            fixed = counted & (profile.errors == np.zeros(len(pvalues)))  # The data are constant.
            limits[:, fixed] = np.outer([1, 1, 0, 0], profile.estimates[fixed])
            counted &= ~fixed
            searched = replace(profile, estimates=np.where(counted, profile.estimates, np.nan))
            limits[:, counted] = self._search(searched, alpha)[:, counted]
        limits[:2] = _agreeing(limits[0], limits[1], profile, pvalues > alpha, pvalues <= alpha)
        return limits

    def _at(self, profile: Profile, nulls: np.ndarray) -> TestRun:
        nulls = np.where(np.isfinite(nulls), nulls, np.nan_to_num(profile.nulls))
        by_name = dict(zip(self.result.names, nulls.tolist()))
        return self.setup(self.call, self.options._replace(null_value=by_name))

    @np.errstate(all="ignore")
    def _search(self, profile: Profile, alpha: float) -> np.ndarray:
        result = self.result
        few = np.sort(np.nan_to_num(result.compared[1][:999]), axis=0)
        spread = (few[5 * len(few) // 6] - few[len(few) // 6]) / 2
        spread = np.where(spread > 0, spread, np.fmax(np.abs(result.compared[0]), 1.0))
        scales = np.abs(profile.errors) * spread
        replicates = self._replicates(profile, scales)

        def rerun(nulls: np.ndarray) -> np.ndarray:
            try:
                return self._at(profile, nulls).start(result.n_resamples).tails.pvalues  # type: ignore[no-any-return]
            except InputError:  # No fit or shift reaches a null value so far from the data.
                return np.zeros(len(nulls))

        def recount(nulls: np.ndarray) -> np.ndarray:
            assert replicates is not None
            observed = (profile.estimates - nulls) / profile.errors
            return count_tails(
                observed,
                replicates(nulls),
                alternative=result.counted_alternative,
                tolerance=3e-10 * (np.abs(observed) + spread),
                exact=result.exact,
            ).pvalues

        pvalues, precision = (rerun, 1e-7) if replicates is None else (recount, 1e-8)
        sides = _SIDES.get(result.alternative, (-1, 1))
        ends = accepted_range(
            pvalues, alpha, profile.estimates, scales, sides, precision, nearest=profile.local
        )
        if result.exact:
            return np.vstack([ends, np.where(np.isnan(ends), np.nan, 0.0)])
        tails = 2 if result.alternative == "two-sided" else 1
        error = tails * proportion_error(
            int(alpha * result.n_resamples / tails), result.n_resamples
        )
        return np.vstack([ends, *(error / _steepness(pvalues, end, scales) for end in ends)])

    def _replicates(
        self, profile: Profile, scales: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray] | None:
        """Return the counted replicates as a function of the null values, if that is known."""
        own, count = self.result.compared[1], self.result.n_resamples
        if profile.pivotal:
            return lambda nulls: own
        # The test's own null value is one node, and the others keep clear of it.
        away = np.where(profile.nulls > profile.estimates, -scales, scales)
        near = np.abs(profile.nulls - profile.estimates) < 1.5 * scales
        nodes = profile.estimates + np.array([3 * away, np.where(near, -3 * away, 0)])
        if profile.linear:
            other = self._at(profile, nodes[0]).start(count).compared[1]
            slopes = (other - own) / (nodes[0] - profile.nulls)
            return lambda nulls: own + slopes * (nulls - profile.nulls)
        if profile.ratios is None:
            return None

        def terms(ratios: Any) -> list[np.ndarray]:
            return np.hsplit(ratios()(self.call.runner, 0, count), 2)

        found = [terms(self._at(profile, node).profile().ratios) for node in nodes]  # type: ignore[union-attr]
        return ratios_between(
            nodes, np.array(found), profile.nulls, own, lambda: terms(profile.ratios)[1]
        )


def _steepness(pvalues: PValues, ends: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return how fast the p-values change near these ends. At an infinite end it is infinite."""
    if not (finite := np.isfinite(ends)).any():
        return np.abs(ends)
    low, high = (pvalues(np.where(finite, ends + step * scales, np.nan)) for step in (-0.2, 0.2))
    return np.where(finite, np.abs(high - low) / (0.4 * scales), np.abs(ends))


def _agreeing(
    low: np.ndarray, high: np.ndarray, profile: Profile, accepted: np.ndarray, rejected: np.ndarray
) -> np.ndarray:
    """Move an end so that the interval holds the test's own null value only if that is accepted.

    They can differ by rounding, by ties, or where only that null value can be imposed.
    """
    nulls = profile.nulls
    low, high = np.where(accepted, [np.minimum(low, nulls), np.maximum(high, nulls)], [low, high])
    wrong, below = rejected & (low <= nulls) & (nulls <= high), nulls < profile.estimates
    low = np.where(wrong & below & np.isfinite(low), np.nextafter(nulls, np.inf), low)
    high = np.where(wrong & ~below & np.isfinite(high), np.nextafter(nulls, -np.inf), high)
    return np.array([low, high])
