"""Bootstrap tests whose p-values come from the default interval of `bootstrap`.

They serve where counting a null distribution rejects too often: for series, for few clusters, and
for statistics that have no standard error to be divided by.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ..draws.schemes import Scheme
from ..inference.clusters import FEWEST_IN_A_SAMPLE
from ..results.hypothesis import TestResult
from .bootstrap import bootstrap_run
from .call import Call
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
    offset: np.ndarray | None = None,
) -> Run:
    """Return `test` with its p-values taken from the default intervals of `call` under `scheme`.

    Parameters
    ----------
    used
        Which of the test's values get such a p-value. The others keep their own.
    places
        The positions of the test's values among those of `call`.
    offset
        What turns the test's replicates into those of `call`, if a constant does.
    """
    bootstrap = bootstrap_run(replace(call, title=f"{call.title}, as given"), scheme)
    estimates = call.estimator.estimate
    # Most rules need no replicates. A result whose one replicate is the estimate shows which do.
    first = bootstrap.build(np.resize(estimates, (1, bootstrap.width)), origin=None)
    wanted = np.zeros(len(estimates), bool)
    wanted[places] = used
    resamples = bool((first.uses_replicates & wanted).any())
    again = resamples and (offset is None or bootstrap.width > len(estimates))

    def build(rows: np.ndarray, **run: Any) -> TestResult:
        own, given = np.hsplit(rows, [-bootstrap.width]) if again else (rows, None)
        result, fit = test.build(np.ascontiguousarray(own), **run), first
        if resamples:
            fit = bootstrap.build(
                result.replicates + offset if given is None else given, origin=None
            )
        nulls = np.where(wanted, null_value, np.nan)
        pvalues = fit.inverted_pvalues(nulls)
        inversion: dict[str, Any] = {
            "used": wanted[places],
            "pvalues": pvalues[places],
            "errors": fit.inverted_errors(nulls, pvalues)[places],
        }
        missing = np.isnan(pvalues[wanted & ~np.isnan(estimates)]).any()
        reasons = [note for note in fit.notes if note.startswith("No interval")] if missing else []
        remarks = (*result.remarks, *reasons)
        return replace(result, alternative="interval", inversion=inversion, remarks=remarks)

    if not again:
        return replace(test, build=build)
    both = test.replicator.then(lambda *rows: np.hstack(rows), bootstrap.replicator)
    return replace(test, replicator=both, width=test.width + bootstrap.width, build=build)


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
