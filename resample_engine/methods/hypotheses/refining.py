"""`refine=True`: p-values far below 1 / B, for statistics of sums under labels and signs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.source import Source
from ...draws.permutations import Flip, Relabel
from ...draws.tilted import Tilting
from ...engine.layout import SumsLayout, unit_features
from ...engine.plans import one_by_one
from ...engine.problem import Problem
from ...engine.tails import MOST_UNITS, SMALLEST, Tail, TailSampler
from ...estimators.values import Values
from ...results.hypothesis import TestResult
from ...results.table import listing
from ...scheduler import Runner
from .run import TestRun, with_notes

FEW_HITS, SMALL_SHARE = 100, 0.01
"""A p-value is refined if fewer replicates than both of these are as extreme as the data."""

MOST_SUMS = 64
"""A value that is not of one column is refined only if the statistic has at most this many sums."""


def refined(run: TestRun, key: int, source: Source, runner: Runner, test: TestResult) -> TestResult:
    """Return the `test` that `run` made of `source`, with its small p-values estimated anew."""
    if run.by_parts is not None:
        origin: Any = test.origin
        new = run.by_parts(origin.rows, lambda part, own: refined(part, key, source, runner, own))
        return with_notes(replace(test, inversion=new.inversion), new.remarks)
    tails = test.tails
    hits = tails.counts.min(axis=0)
    small = np.flatnonzero((hits < FEW_HITS) & (hits < SMALL_SHARE * tails.totals))
    if test.exact or not len(small):
        return test
    units, sums = source.n if source.clusters is None else source.clusters.count, None
    if run.rearrangement is not None and units <= MOST_UNITS:
        sums = _Sums.of(run.rearrangement(), len(test.names))
    if sums is None:
        note = (
            "The p-values are not refined. That takes a statistic of sums, such as a mean, a t or "
            f"a rank sum, whose test permutes the labels or signs of at most {MOST_UNITS:,} rows "
            "or groups."
        )
        return with_notes(test, [note])
    distances, absolute = test.observed - test.centre, test.alternative == "absolute"
    below = distances < 0 if absolute else tails.counts.argmin(axis=0) == 1
    signs = np.where(below | (test.alternative == "less"), -1, 1)
    spans = np.abs(distances) if absolute else np.zeros(len(hits))
    tasks = [
        (sums.of_value(j), key ^ j, signs[j], test.tolerance[j], spans[j]) for j in small.tolist()
    ]
    plan = one_by_one(f"refinement of the {test.title}", lambda i: _refine(*tasks[i]))
    found = np.full((3, len(hits)), np.nan)
    found[:, small] = runner.collect(replace(plan, unit="p-values"), 0, len(tasks)).T
    # Replicates that fail are left out of a p-value.
    found[:2] *= len(tails.counts) * test.n_resamples / np.maximum(tails.totals, 1)
    used = ~np.isnan(found[0])
    estimates = {"used": used, "pvalues": np.minimum(found[0], 1), "errors": found[1]}
    notes = _notes(np.array(test.names), small, used, found[2] > 0)
    return with_notes(replace(test, refined=estimates if used.any() else None), notes)


def _notes(names: np.ndarray, small: np.ndarray, used: np.ndarray, bounds: np.ndarray) -> list[str]:
    sentences = {
        "The p-value of {} is refined by importance sampling.": names[used],
        f"The p-value of {{}} is below {SMALLEST:g}, so only an upper bound is given.": names[
            bounds
        ],
        "The p-value of {} is not refined, because no estimate of it could be made precise "
        "enough. It is the plain count.": names[small[~used[small]]],
    }
    return [text.format(listing(own.tolist())) for text, own in sentences.items() if len(own)]


@dataclass(frozen=True, eq=False)
class _Sums:
    """A statistic as a function of its units' features, summed by label.

    Attributes
    ----------
    features
        Units × the layout's columns. Under signs, those of each unit's other form follow.
    strata
        None under signs, where label 1 is a flip.
    estimate, place
        The statistic's values on the data, and the position of the one that is wanted.
    """

    layout: SumsLayout
    features: np.ndarray
    labels: np.ndarray
    strata: np.ndarray | None
    estimate: np.ndarray
    place: int = 0

    @classmethod
    def of(cls, problem: Problem[Any], count: int) -> _Sums | None:
        estimator, draws = problem.estimator, problem.draws
        if not isinstance(draws, Flip | Relabel) or estimator.reducer is None:
            return None
        assert draws.summation is not None  # Only signs that are enumerated have none.
        layout = SumsLayout.of_draws(estimator, draws.summation, units := draws.summation.units)
        if layout is None or len(estimator.estimate) != count:
            return None
        features, zeros = unit_features(estimator, layout, units), np.zeros(units.count, np.int64)
        if isinstance(draws, Flip):
            return cls(layout, features, zeros, None, estimator.estimate)
        assert draws.orders.labels is not None
        strata = zeros if units.strata is None else units.strata
        return cls(layout, features, draws.orders.labels, strata, estimator.estimate)

    def of_value(self, j: int) -> _Sums | None:
        """Return the sums of value `j`: those of its own column, if that alone gives the value."""
        layout, count = self.layout, len(self.estimate)
        if count > 1 and (own := layout.reducer.of_column(j, count)) is not None:
            reducer, columns = own
            columns = np.append(columns, [layout.reducer.width] * (layout.sizes is None))
            step = layout.reducer.width + (layout.sizes is None)
            columns = (np.arange(0, self.features.shape[1], step)[:, None] + columns).astype(int)
            outputs = replace(layout.outputs, values=Values(("",), True))
            narrow = replace(layout, reducer=reducer, outputs=outputs)
            features, estimate = self.features[:, columns.ravel()], self.estimate[j : j + 1]
            alone = _Sums(narrow, features, self.labels, self.strata, estimate)
            if alone.gives_estimate():
                return alone
        whole = replace(self, place=j)
        return whole if layout.reducer.width <= MOST_SUMS and whole.gives_estimate() else None

    def gives_estimate(self) -> bool:
        members = np.eye(max(2, self.labels.max() + 1))[self.labels].T
        try:
            value = self.values((members @ self.features)[None])[0]
        except Exception:  # A function that is written for all the columns may fail in any way.
            return False
        return bool(np.isclose(value, self.estimate[self.place], rtol=1e-6, atol=0))

    @np.errstate(all="ignore")
    def values(self, sums: np.ndarray) -> np.ndarray:
        """Return the wanted value for each of B × labels × features sums."""
        layout, width = self.layout, self.layout.width
        totals = sums[:, 0, :width] + sums[:, 1, width:] if self.strata is None else sums
        arguments, _ = layout.reducer.arguments(*layout.unpack(totals))
        return layout.outputs(arguments, len(sums))[:, self.place]

    def tilting(self) -> Tilting:
        tilted = self.features
        if self.strata is None:
            tilted = np.subtract(*np.hsplit(tilted, 2))
        return Tilting.of(self.features, tilted, self.labels, self.strata)


def _refine(
    sums: _Sums | None, key: int, sign: int, tolerance: float, distance: float
) -> np.ndarray:
    """Return a p-value, its error, and whether it is a bound, or else NaNs.

    The data lie on the side `sign`. If they have a `distance` from the null value, a value as far
    on the other side counts too.
    """
    if sums is None:
        return np.full(3, np.nan)
    tilting = sums.tilting()
    observed = sign * sums.values(tilting.as_given()[0])[0]
    own = TailSampler(tilting, lambda each: sign * sums.values(each), key).tail(
        observed - tolerance
    )
    other: Tail | None = Tail(0.0, 0.0)
    if own is not None and distance and not own.is_bound:
        opposite = 2 * distance - observed if np.isfinite(observed) else observed
        sampler = TailSampler(tilting, lambda each: -sign * sums.values(each), ~key)
        other = sampler.tail(opposite - tolerance, own.probability)
    if own is None or other is None:
        return np.full(3, np.nan)
    total = own.probability + other.probability
    return np.array([total, np.hypot(own.error, other.error), own.is_bound])
