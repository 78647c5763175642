"""What the tests of regressions share: each coefficient is tested alone, by a robust t or z."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ...caching import cached_property
from ...data.counted import Counted
from ...draws.arrangements import Flips
from ...draws.counts import CountDraws, Counts
from ...draws.permutations import movable
from ...draws.rearranged import Halves, ScoredCounts, Tables
from ...draws.responses import Noise
from ...draws.schemes import Scheme, Wild
from ...draws.units import Units, units_of
from ...draws.weights import COIN, Weights
from ...engine.distinct import MOST_EXPANDED, ROWS_PER_VARIATE
from ...engine.problem import Problem
from ...engine.replicate import replicate
from ...estimators.values import Values
from ...linalg.scores import Score
from ...results.table import listing
from ..call import Call
from ..resampling import resampling_of
from .base import Hypothesis, Test
from .inversion import inverted
from .options import nulls_in_words, nulls_of
from .run import Profile, TestRun, with_notes

MOST_PERMUTED = 256
"""Permuting residuals takes a count for each pair of rows, so more rows than this get signs."""

FEWEST_COUNTED = 64
"""A counted table with fewer rows is expanded, so that its arrangements can be enumerated."""


def random_signs(call: Call, most: int) -> Noise:
    """Return a sign for each row or cluster. Up to `most` patterns of them are enumerated."""
    flips = Flips.of(call.key(), Units.of(call.source.n, None, call.source.clusters), most)
    return Noise(flips.signs, flips.units, flips.count)


def wild_weights(scheme: Wild, call: Call, most: int) -> Noise:
    """Return the wild weights. Up to `most` patterns of the clusters' signs are enumerated."""
    units = Units.of(call.source.n, None, units_of(call.source).clusters)
    if scheme.weights == "rademacher" and call.source.clusters is not None:
        return random_signs(call, most)
    return Noise(scheme.multipliers(call.key(), units), units)


class CoefficientTest(Test):
    """The test of each coefficient under its own null hypothesis, whatever the others are.

    Attributes
    ----------
    places
        The positions of the reported coefficients among the estimator's values.
    usual_alternative
        How both sides are counted, unless the caller has said or a column is shuffled.
    """

    places: np.ndarray
    usual_alternative: str

    # What a subclass defines.

    def rests_on_one(self) -> np.ndarray | bool:
        """Return whether each reported coefficient rests on a single one of the clusters."""
        raise NotImplementedError

    def rests_on_few(self, places: np.ndarray) -> np.ndarray | bool:
        """Return whether each of these coefficients has too few clusters for a bootstrap."""
        raise NotImplementedError

    def drawn(self) -> TestRun:
        """Return the test that counts the replicates of the scheme."""
        raise NotImplementedError

    def scores_of_copies(self) -> list[Score] | None:
        """Return each coefficient's score for one copy of each counted row, if it has one."""
        return None

    def classical_pvalues(self) -> np.ndarray | None:
        """Return the textbook's p-values for null values other than the statistic's own."""
        return None

    @property
    def interval_scheme(self) -> Scheme:
        """How the bootstrap draws whose intervals the test may invert."""
        return self.options.interval_scheme

    def cluster_notes(self, counted: np.ndarray) -> list[str]:
        """Return any warnings about the clusters, for the coefficients that are `counted`."""
        return []

    # The hypothesis.

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.estimator.values.names[j] for j in self.places.tolist())

    @cached_property
    def nulls(self) -> np.ndarray:
        """The null values. A test that shuffles a column has to impose any others on the data."""
        given = None if self.options.shuffles else self.options.null_value
        return nulls_of(given, self.names, self._own_nulls)

    @cached_property
    def _own_nulls(self) -> np.ndarray:
        own = self.estimator.null_values()[self.places]
        return np.where(np.isnan(own), 0.0, own)

    @cached_property
    def has_own_nulls(self) -> bool:
        return self.options.null_value is None or np.array_equal(self.nulls, self._own_nulls)

    @cached_property
    def errors(self) -> np.ndarray:
        return self.estimator.standard_error()[self.places]

    @cached_property
    @np.errstate(all="ignore")
    def wald(self) -> np.ndarray:
        """Each coefficient's distance from its null value, in standard errors."""
        return (self.estimator.estimate[self.places] - self.nulls) / self.errors

    @cached_property
    def lone(self) -> np.ndarray:
        """Which coefficients have no test, because their errors would come from one cluster."""
        applies = self.call.source.clusters is not None and not self.options.shuffles
        return np.zeros(len(self.places), bool) | (applies and self.rests_on_one())

    @cached_property
    def tested(self) -> np.ndarray:
        """Which coefficients get a p-value."""
        return ~(np.isnan(self.wald) | self.lone)

    @property
    def null(self) -> str:
        values = nulls_in_words(self.nulls)
        return f"the coefficient is {values}, whatever the other coefficients are"

    def hypothesis(self, statistics: np.ndarray, computed: np.ndarray | None = None) -> Hypothesis:
        """Return the test of these t or z values, of which a route may give the `computed`."""
        asked = None if self.options.alternative == "interval" else self.options.alternative
        whole, observed = Hypothesis.of(self.call, asked), np.where(self.lone, np.nan, statistics)
        columns, notes = None, []
        if (undefined := np.isnan(observed)).any():
            given = np.ones(len(observed), bool) if computed is None else computed
            columns = np.where(undefined, -1, given.cumsum() - 1)
        if lone := [*compress(self.names, self.lone)]:
            notes.append(
                f"No p-value is given for {listing(lone)}. Each rests on a single one of the "
                "groups, as a group's own dummy or the only treated group does, so its error "
                "cannot be estimated."
            )
        some = Hypothesis(
            self.call,
            asked if self.options.shuffles else asked or self.usual_alternative,
            Values(self.names, whole.values.scalar),
            observed,
            centre=np.zeros(len(observed)),
            classical=None if whole.classical is None else whole.classical[self.places],
            estimates=whole.observed[self.places],
            columns=columns,
            notes=tuple(notes),
        )
        if not self.has_own_nulls:
            classical = None if some.classical is None else self.classical_pvalues()
            some = replace(some, nulls=self.nulls, words=self.null, classical=classical)
        return some.under(self.options)

    def profile(self, **shortcuts: Any) -> Profile:
        return Profile(self.estimator.estimate[self.places], self.nulls, self.errors, **shortcuts)

    # The tests.

    def bootstrap(self) -> TestRun:
        """A series, or a coefficient that rests on few clusters, is tested by its interval."""
        run, asked, used = self.drawn(), self.options.alternative, self.tested
        by_interval = asked == "interval" or (asked is None and self.options.scheme.keeps_order)
        if not by_interval:
            named = asked or (self.options.chosen and self.options.wild)
            if named or self.call.source.clusters is None:
                return run
            few = used.copy()
            few[used] = self.rests_on_few(self.places[used])
            note = (
                f"Too few groups bear on {listing([*compress(self.names, few)])} for the test's "
                "own replicates to be trusted. Each such p-value comes from the default interval "
                "of rs.bootstrap instead."
            )
            notes = [note] * bool(few.any()) + self.cluster_notes(used & ~few)
            run, used = run.then(partial(with_notes, notes=notes)), few
        if not used.any():
            return run
        nulls = np.where(used, self.nulls, np.nan)
        return inverted(run, self.call, self.interval_scheme, nulls, self.places)

    def studentized(
        self, rebuild: Callable[[int, Any], Any] | None = None, notes: Sequence[str] = ()
    ) -> TestRun:
        """Draw the data as they are, and compare each coefficient's distance from its estimate.

        Under each null hypothesis the coefficients just shift, so one bootstrap serves for all.
        """
        problem = resampling_of(self.options.scheme, self.call).problem
        shifted = partial(_shifted_t, self.estimator.estimate, self.places)
        return self.hypothesis(self.wald).run(
            replicate(problem.with_standard_errors).then(shifted),
            rebuild or problem.resample,
            str(self.options.scheme),
            null=self.null,
            notes=notes,
            profile=partial(self.profile, pivotal=True),
        )

    def of_counts(self) -> TestRun | None:
        """With the design fixed, a replicate needs only each row's sums of its copies' noise."""
        source, options = self.call.source, self.options
        wild = options.scheme == Wild() and options.alternative != "interval"
        if not (wild if options.bootstraps else not options.shuffles):
            return None
        if not isinstance(source, Counted) or source.clusters or source.n < FEWEST_COUNTED:
            return None
        # A table that is too large to expand is given signs if permuting it would take too long.
        rows, permutes = source.sample.n, not options.bootstraps and options.permute is None
        quick = rows ** (1 + permutes) * ROWS_PER_VARIATE <= source.n
        too_large = source.original is None and source.n > MOST_EXPANDED
        if not (quick or too_large) or not np.isfinite(self.estimator.estimate[self.places]).all():
            return None
        with np.errstate(all="ignore"):
            scores = self.scores_of_copies()
            observed = np.array([_z_of_copies(score, source.counts) for score in scores or ()])
        if not (scores and np.isfinite(observed).all()):
            return None
        permutes &= quick and rows <= MOST_PERMUTED and not source.is_weighted
        permutes &= all(score.exchangeable for score in scores)
        draws = (_permuted_copies if permutes else _flipped_copies)(source, self.call.key())
        responses = getattr(self.estimator, "responses_of_copies", None)
        scored = ScoredCounts(source, draws, scores, permutes, self.names, responses)
        problem = Problem.fixed(self.call.title, self.estimator, scored)
        how = "permuting residuals" if permutes else "flipping the signs of residuals"
        how = str(options.scheme) if options.bootstraps else how
        return self.hypothesis(observed).run_of(problem, how, null=self.null, profile=self.profile)


def _shifted_t(estimate: np.ndarray, places: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values, errors = np.hsplit(rows, 2)
    return ((values - estimate) / errors).take(places, axis=1)


def _z_of_copies(score: Score, counts: np.ndarray) -> float:
    sums = counts * score.residuals
    return float(score.z_of_copies(sums[None], (sums * score.residuals)[None], counts)[0])


def _flipped_copies(source: Counted, key: int) -> CountDraws:
    return Halves(source, Counts(source, Weights(COIN, key, Units.of(source.n), None)))


def _permuted_copies(source: Counted, key: int) -> CountDraws:
    """Each row is also a label, which stands for its residual."""
    units, rows = movable(source), np.arange(source.sample.n)
    margins = np.zeros((len(units.sizes), len(rows)))
    margins[0 if units.strata is None else units.strata, rows] = source.counts
    return Tables(source, key, units, margins, None)
