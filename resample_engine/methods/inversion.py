"""Bootstrap tests whose p-values come from the default interval of `bootstrap`.

They serve where counting a null distribution rejects too often: for series, for few clusters, and
for statistics that have no standard error to be divided by. They serve too where no change of the
data imposes the null hypothesis.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ..draws.schemes import Scheme
from ..inference.clusters import FEWEST_IN_A_SAMPLE
from ..results.bootstrap import BootstrapResult
from ..results.hypothesis import TestResult
from ..results.table import listing
from .bootstrap import bootstrap_run
from .call import Call
from .hypotheses import Hypothesis, side_of
from .profiles import Profile
from .regression_tests import RegressionTest
from .run import Run

FEWEST_SIGNS = 6
"""Fewer clusters than this have too few patterns of signs for a p-value below 0.05."""


def inverted(
    test: Run,
    call: Call,
    scheme: Scheme,
    null_value: np.ndarray | float,
    *,
    used: np.ndarray | bool = True,
    places: list[int] | slice = slice(None),
) -> Run:
    """Return `test` with its p-values taken from the default intervals of `call` under `scheme`.

    Parameters
    ----------
    used
        Which of the test's values get such a p-value. The others keep their own.
    places
        The positions of the test's values among those of `call`.
    """
    wanted = np.zeros(len(call.estimator.estimate), bool)
    wanted[places] = used
    intervals = _Intervals(_as_given(call, scheme), np.where(wanted, null_value, np.nan), places)
    bootstrap, own = intervals.bootstrap, test.width
    # Most rules need no replicates. A result whose one replicate is the estimate shows which do.
    first = bootstrap.build(np.resize(call.estimator.estimate, (1, bootstrap.width)), origin=None)
    resamples = (first.uses_replicates & wanted).any()

    def fit(rows: np.ndarray) -> BootstrapResult:
        return bootstrap.build(rows[:, own:], origin=None) if resamples else first  # type: ignore[no-any-return]

    def build(rows: np.ndarray, **run: Any) -> TestResult:
        result = test.build(np.ascontiguousarray(rows[:, :own]), **run)
        return intervals.testing(replace(result, alternative="interval"), fit(rows))

    run = replace(test, build=build, bounds=lambda rows, level: intervals.bounds(fit(rows), level))
    if not resamples:
        return run
    both = test.replicator.then(lambda *rows: np.hstack(rows), bootstrap.replicator)
    return replace(run, replicator=both, width=own + bootstrap.width)


def interval_test(
    hypothesis: Hypothesis,
    call: Call,
    scheme: Scheme,
    nulls: np.ndarray,
    null: str,
    imposed: Run | None,
) -> Run:
    """Return the test by the default intervals of `call`, which is one bootstrap of its data.

    The test that draws from data on which the null hypothesis is `imposed`, if there is one, runs
    only once its null distribution is asked for. Otherwise the replicates move to the null values.
    """
    side, estimates = side_of(hypothesis.alternative), call.estimator.estimate
    intervals = _Intervals(_as_given(call, scheme), nulls, side=side)
    bootstrap = intervals.bootstrap
    fields: dict[str, Any] = {"observed": estimates, "estimates": None, "offset": None}
    hypothesis = replace(hypothesis, **fields, centre=nulls).by_default("interval")
    test = hypothesis.run(
        bootstrap.replicator, (imposed or bootstrap).rebuild, str(scheme), null=null
    )

    def build(rows: np.ndarray, **run: Any) -> TestResult:
        fit = bootstrap.build(rows, origin=None)
        with np.errstate(all="ignore"):
            result = test.build(fit.replicates - estimates + nulls, **run)
        notes = [note for note in fit.remarks if note not in result.remarks]
        result = replace(result, remarks=(*result.remarks, *notes))
        if imposed is not None:
            draw = call.later(
                lambda runner: replace(imposed, runner=runner).start(len(rows)).replicates
            )
            result = replace(result, imposed=draw)
        return intervals.testing(result, fit)

    def bounds(rows: np.ndarray, level: float) -> np.ndarray:
        return intervals.bounds(bootstrap.build(rows, origin=None), level)

    profile = partial(Profile, estimates, nulls)
    return replace(test, build=build, width=bootstrap.width, profile=profile, bounds=bounds)


def _as_given(call: Call, scheme: Scheme) -> Run:
    return bootstrap_run(replace(call, title=f"{call.title}, as given"), scheme)


@dataclass(frozen=True, eq=False)
class _Intervals:
    """A bootstrap, and the null values to look for in its intervals, which are NaN if untested."""

    bootstrap: Run
    nulls: np.ndarray
    places: list[int] | slice = field(default_factory=lambda: slice(None))
    side: str = "two-sided"

    def testing(self, result: TestResult, fit: BootstrapResult) -> TestResult:
        """Return `result` with the p-values that the intervals of `fit` imply."""
        wanted, pvalues = ~np.isnan(self.nulls), fit.inverted_pvalues(self.nulls, self.side)
        inversion: dict[str, Any] = {
            "used": wanted[self.places],
            "pvalues": pvalues[self.places],
            "errors": fit.inverted_errors(self.nulls, pvalues, self.side)[self.places],
        }
        missing = np.isnan(pvalues[wanted & ~np.isnan(fit.estimates)]).any()
        reasons = [note for note in fit.notes if note.startswith("No interval")] if missing else []
        remarks = (*result.remarks, *reasons)
        return replace(result, inversion=inversion, remarks=remarks, joint=fit.shows_dependence)

    def bounds(self, fit: BootstrapResult, level: float) -> np.ndarray:
        found = fit.confidence_interval(level, alternative=self.side)
        ends = np.reshape([found.low, found.high, found.low_error, found.high_error], (4, -1))
        # No p-value from B replicates is below 1 / (B + 1) for each tail.
        least = (1 + (self.side == "two-sided")) / (fit.n_resamples + 1)
        ends[:2, fit.uses_replicates & (least > 1 - level + 1e-12)] = [[-np.inf], [np.inf]]
        return ends[:, self.places]


def noting(test: Run, notes: Sequence[str]) -> Run:
    """Return `test` with `notes` added to its result."""

    def build(rows: np.ndarray, **run: Any) -> Any:
        result = test.build(rows, **run)
        return replace(result, remarks=(*result.remarks, *notes))

    return replace(test, build=build) if notes else test


def few_clusters_note(names: Sequence[str], few: np.ndarray) -> list[str]:
    """Say which p-values do not come from the replicates that the result's heading names."""
    note = (
        f"Too few groups bear on {listing(list(compress(names, few)))} for the "
        "test's own replicates to be trusted. Each such p-value comes from the default interval of "
        "rs.bootstrap instead."
    )
    return [note] if few.any() else []


def uneven_clusters_note(test: RegressionTest, counted: np.ndarray) -> list[str]:
    """Say which of the `counted` coefficients rest mostly on a few clusters."""
    clusters, design = test.estimator.dataset.clusters, test.estimator.fit.design
    places = np.flatnonzero(counted & ~np.isnan(test.hypothesis.observed))
    if clusters is None or not len(places):
        return []
    loadings = design.loadings[np.array(test.places)[places]]
    effects = loadings / np.abs(loadings).max(axis=1, keepdims=True) @ design.q.T
    shares = np.array([np.bincount(clusters.codes, row**2) for row in effects])
    uneven = shares.sum(axis=1) ** 2 / (shares**2).sum(axis=1) < FEWEST_IN_A_SAMPLE
    note = (
        f"Fewer than {FEWEST_IN_A_SAMPLE} groups carry most of the information on "
        f"{listing([test.hypothesis.values.names[j] for j in places[uneven]])}, so this test may "
        "reject where the more cautious interval of rs.bootstrap does not. To test by that "
        "interval, pass alternative='interval'."
    )
    return [note] if uneven.any() else []


def rests_on_few_clusters(test: RegressionTest) -> np.ndarray:
    """Return whether each tested coefficient has too few clusters for a bootstrap of its t.

    The wild test cannot reject with five clusters. It rejects up to 30% of true null hypotheses
    if one side of a comparison has under five, and a larger spread than the other.
    """
    estimator, names = test.estimator, test.hypothesis.values.names
    clusters, tested = estimator.dataset.clusters, ~np.isnan(test.hypothesis.observed)
    if clusters is None or clusters.count < FEWEST_SIGNS:
        return tested & (clusters is not None)
    few, design = np.zeros(len(names), bool), estimator.fit.design
    report = estimator.form.report
    for place in np.flatnonzero(tested):
        j = estimator.values.names.index(names[place])
        column = (
            estimator.raw.x[:, j] if report is None else estimator.raw.x @ np.asarray(report)[j]
        )
        high = column == column.max()
        if high.all() or not (high | (column == column.min())).all():
            continue
        weights = (design.q @ design.loadings[j]) ** 2
        for side in high, ~high:
            # Clusters that barely move the coefficient, such as those of a third arm, do not count.
            codes = clusters.codes[side]
            each = np.bincount(codes, weights[side]) / np.maximum(np.bincount(codes), 1)
            few[place] |= np.count_nonzero(each > 0.02 * each.max()) < FEWEST_IN_A_SAMPLE
    return few
