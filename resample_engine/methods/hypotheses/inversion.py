"""Bootstrap tests whose p-values come from the default interval of `bootstrap`.

They serve where counting a null distribution rejects too often: for series, for few clusters, and
for statistics that have no standard error to be divided by. They serve too where no change of the
data imposes the null hypothesis.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...draws.schemes import Scheme
from ...errors import InputError
from ...results.bootstrap import BootstrapResult
from ...results.hypothesis import TestResult
from ...results.table import listing
from ..bootstrap import bootstrap_run
from ..call import Call
from .base import Hypothesis
from .options import Options, nulls_in_words, nulls_of, side_of
from .run import Profile, TestRun, with_notes


def by_interval(call: Call, options: Options, nulls: np.ndarray | None = None) -> TestRun:
    """Return the test that imposes nothing, and looks for the null values in the intervals."""
    estimator, own = call.estimator, call.estimator.null_values()
    names = estimator.values.names
    nulls = nulls_of(options.null_value, names, own) if nulls is None else nulls
    if (lacking := np.isnan(nulls) & ~np.isnan(estimator.estimate)).any():
        raise InputError(
            f"There is no natural null value for {listing([*np.array(names)[lacking]])}. "
            "Say which value to test with null_value=."
        )
    hypothesis = Hypothesis.of(call, options.alternative)
    if not np.array_equal(nulls, own, equal_nan=True):
        hypothesis = hypothesis.against(nulls)
    if options.scheme.keeps_order:
        hypothesis = replace(hypothesis, classical=None)
    null = f"{estimator.form.name} is {nulls_in_words(nulls)}"
    return interval_test(hypothesis, call, options.scheme, nulls, null, None)


def interval_test(
    hypothesis: Hypothesis,
    call: Call,
    scheme: Scheme,
    nulls: np.ndarray,
    null: str,
    imposed: TestRun | None,
) -> TestRun:
    """Return the test by the default intervals of `call`, which is one bootstrap of its data.

    The test that draws from data on which the null hypothesis is `imposed`, if there is one, runs
    only once its null distribution is asked for. Otherwise the replicates move to the null values.
    """
    intervals = _Intervals(call, scheme, nulls, side=side_of(hypothesis.alternative))
    bootstrap, estimates = intervals.bootstrap, call.estimator.estimate
    plain = replace(hypothesis, observed=estimates, estimates=None, offset=None, centre=nulls)
    test = plain.by_default("interval").run(
        bootstrap.replicator,
        (imposed or bootstrap).rebuild,
        str(scheme),
        null=null,
        profile=partial(Profile, estimates, nulls),
        bounds=lambda rows, level: intervals.bounds(intervals.fit(rows), level),
    )

    def build(rows: np.ndarray, **run: Any) -> TestResult:
        fit = intervals.fit(rows)
        with np.errstate(all="ignore"):
            result = with_notes(test.build(fit.replicates - estimates + nulls, **run), fit.remarks)
        if imposed is not None:
            draw = call.later(
                lambda runner: replace(imposed, runner=runner).start(len(rows)).replicates
            )
            result = replace(result, imposed=draw)
        return intervals.testing(result, fit)

    return replace(test, build=build, width=bootstrap.width)


def inverted(
    test: TestRun, call: Call, scheme: Scheme, nulls: np.ndarray | float, places: Any = slice(None)
) -> TestRun:
    """Return `test` with its p-values taken from the default intervals of `call` under `scheme`.

    A value whose null is NaN keeps its own p-value. `places` are the positions of the test's values
    among those of `call`.
    """
    intervals = _Intervals(call, scheme, nulls, places)
    bootstrap, own = intervals.bootstrap, test.width
    # Most rules need no replicates. A result whose one replicate is the estimate shows which do.
    first = intervals.fit(np.resize(call.estimator.estimate, (1, bootstrap.width)))
    resamples = (first.uses_replicates & ~np.isnan(intervals.nulls)).any()

    def fit(rows: np.ndarray) -> BootstrapResult:
        return intervals.fit(rows[:, own:]) if resamples else first

    def build(rows: np.ndarray, **run: Any) -> TestResult:
        result = test.build(rows[:, :own], **run)
        return intervals.testing(replace(result, alternative="interval"), fit(rows))

    run = replace(test, build=build, bounds=lambda rows, level: intervals.bounds(fit(rows), level))
    if not resamples:
        return run
    both = test.replicator.then(lambda *rows: np.hstack(rows), bootstrap.replicator)
    return replace(run, replicator=both, width=own + bootstrap.width)


class _Intervals:
    """A bootstrap, and the null values to look for in its intervals, which are NaN if untested."""

    def __init__(
        self,
        call: Call,
        scheme: Scheme,
        nulls: Any,
        places: Any = slice(None),
        side: str = "two-sided",
    ) -> None:
        self.bootstrap = bootstrap_run(replace(call, title=f"{call.title}, as given"), scheme)
        self.places, self.side = places, side
        self.nulls = np.full(len(call.estimator.estimate), np.nan)
        self.nulls[places] = nulls

    def fit(self, rows: np.ndarray) -> BootstrapResult:
        return self.bootstrap.build(rows, origin=None)  # type: ignore[no-any-return]

    def testing(self, result: TestResult, fit: BootstrapResult) -> TestResult:
        """Return `result` with the p-values that the intervals of `fit` imply."""
        wanted, pvalues = ~np.isnan(self.nulls), fit.inverted_pvalues(self.nulls, self.side)
        inversion = {
            "used": wanted[self.places],
            "pvalues": pvalues[self.places],
            "errors": fit.inverted_errors(self.nulls, pvalues, self.side)[self.places],
        }
        if np.isnan(pvalues[wanted & ~np.isnan(fit.estimates)]).any():
            result = with_notes(result, [n for n in fit.notes if n.startswith("No interval")])
        return replace(result, inversion=inversion, joint=fit.shows_dependence)

    def bounds(self, fit: BootstrapResult, level: float) -> np.ndarray:
        found = fit.confidence_interval(level, alternative=self.side)
        ends = np.reshape([found.low, found.high, found.low_error, found.high_error], (4, -1))
        # No p-value from B replicates is below 1 / (B + 1) for each tail.
        least = (1 + (self.side == "two-sided")) / (fit.n_resamples + 1)
        ends[:2, fit.uses_replicates & (least > 1 - level + 1e-12)] = [[-np.inf], [np.inf]]
        return ends[:, self.places]
