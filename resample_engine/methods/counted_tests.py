"""Tests of a regression's coefficients on a counted table, which never build its copies.

They are the tests of `regression_tests` and `score_tests`. With the design fixed, a replicate's t
needs only the sum of the noise on each row's copies, and the sum of its squares.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from ..data.counted import Counted
from ..draws.counts import CountDraws, Counts
from ..draws.permutations import movable
from ..draws.rearranged import Halves, ScoredCounts, Tables
from ..draws.schemes import Wild
from ..draws.units import Units
from ..draws.weights import COIN, Weights
from ..engine.distinct import MOST_EXPANDED, ROWS_PER_VARIATE
from ..engine.problem import Problem
from ..engine.replicate import replicate
from ..estimators.base import Estimator
from ..estimators.equations import EquationsEstimator
from ..estimators.linear import LinearEstimator
from ..estimators.values import Values
from ..linalg.scores import Score
from .call import Call
from .hypotheses import Hypothesis, nulls_in_words, nulls_of
from .profiles import Profile
from .run import Run

MOST_PERMUTED = 256
"""Permuting residuals takes a count for each pair of rows, so more rows than this get signs."""

FEWEST_ROWS = 64
"""Fewer rows are expanded, so that their arrangements can be enumerated."""


def counted_test(
    call: Call,
    alternative: str | None,
    null_value: object,
    noise: Literal["permuted", "signs", "wild"],
) -> Run | None:
    """Return the test of each coefficient, or None if it is better left to the expanded table."""
    source, estimator = call.source, call.estimator
    if not isinstance(source, Counted) or source.clusters is not None or source.n < FEWEST_ROWS:
        return None
    # A table that is too large to expand is given signs if permuting it would take too long.
    rows, too_large = source.sample.n, source.original is None and source.n > MOST_EXPANDED
    quick = rows ** (1 + (noise == "permuted")) * ROWS_PER_VARIATE <= source.n
    if not (quick or too_large) or not (places := _tested(estimator)):
        return None
    whole = Hypothesis.of(call, alternative)
    hypothesis, own = whole.only(places), estimator.null_values()[places]
    nulls = nulls_of(null_value, hypothesis.values.names, own)
    with np.errstate(all="ignore"):
        scores = [estimator.score_of_copies(j, null) for j, null in zip(places, nulls.tolist())]  # type: ignore[attr-defined]
        if None in scores:
            return None
        observed = np.array([_observed(score, source.counts) for score in scores])
    if not np.isfinite(observed).all():
        return None
    permutes = noise == "permuted" and quick and rows <= MOST_PERMUTED and not source.is_weighted
    permutes &= all(score.exchangeable for score in scores)
    draws = _permutations(source, call.key()) if permutes else _signs(source, call.key())
    how = "permuting residuals" if permutes else "flipping the signs of residuals"
    words = f"the coefficient is {nulls_in_words(nulls)}, whatever the other coefficients are"
    hypothesis = replace(
        hypothesis,
        values=Values(hypothesis.values.names, whole.values.scalar),
        observed=observed,
        estimates=hypothesis.observed,
        centre=np.zeros(len(places)),
        columns=None,
    )
    if not np.array_equal(nulls, own):
        hypothesis = replace(hypothesis, classical=None, nulls=nulls, words=words)
    if isinstance(estimator, LinearEstimator):
        hypothesis = hypothesis.by_default("absolute")
    responses = getattr(estimator, "responses_of_copies", None)
    scored = ScoredCounts(source, draws, scores, permutes, hypothesis.values.names, responses)
    problem = Problem.fixed(call.title, estimator, scored)
    how = str(Wild()) if noise == "wild" else how
    run = hypothesis.run(replicate(problem), problem.resample, how, null=words)
    errors = estimator.standard_error()[places]
    return replace(run, profile=lambda: Profile(estimator.estimate[places], nulls, errors))


def _tested(estimator: Estimator) -> list[int]:
    """Return the positions of the coefficients that a test reports, if all are defined."""
    everything = range(len(estimator.estimate))
    places: list[int] = []
    if isinstance(estimator, EquationsEstimator):
        places = list(estimator.form.tested or everything)
    elif type(estimator) is LinearEstimator and estimator.of_coefficients:
        places = estimator.slopes.tolist()
    known = all(j in everything and np.isfinite(estimator.estimate[j]) for j in places)
    return places if known and estimator.form.permuted is None else []


def _observed(score: Score, counts: np.ndarray) -> float:
    sums = counts * score.residuals
    return float(score.z_of_copies(sums[None], (sums * score.residuals)[None], counts)[0])


def _signs(source: Counted, key: int) -> CountDraws:
    return Halves(source, Counts(source, Weights(COIN, key, Units.of(source.n), None)))


def _permutations(source: Counted, key: int) -> CountDraws:
    """Each row is also a label, which stands for its residual."""
    units, rows = movable(source), np.arange(source.sample.n)
    margins = np.zeros((len(units.sizes), len(rows)))
    margins[0 if units.strata is None else units.strata, rows] = source.counts
    return Tables(source, key, units, margins, None)
