"""The values with each row or cluster left out, for the jackknife and for intervals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..data.counted import Counted
from ..data.source import Chunk
from ..draws.counts import CountedDeletions, Counts
from ..draws.deletions import Deletions, Replacements, WeightedDeletions, random_bundles
from ..draws.units import Units, units_of
from ..draws.weights import SUBSET, Weights
from ..estimators.base import Estimator
from ..inference.jackknife import from_replacements
from ..inference.spread import Spread, merged
from ..scheduler import Runner
from .layout import SumsLayout, can_hold
from .plans import from_rows
from .problem import Problem
from .replicate import replicate
from .subtraction import Totals, deletion_layout

MOST_DELETIONS = 1000
"""For an interval, a statistic that is not a function of sums is evaluated at most this often."""

BUNDLES = 250
"""Beyond that, and without its influence, units are left out in about this many random bundles."""

_DELETIONS = {"plain": Deletions, "weighted": WeightedDeletions, "replaced": Replacements}


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """The values of `estimator` without each of `units`.

    Attributes
    ----------
    keeps_strata
        Whether the rest of a design's stratum makes up for the unit, as a standard error needs.
    """

    estimator: Estimator
    units: Units
    keeps_strata: bool = True

    @cached_property
    def kind(self) -> str:
        """What makes up for a unit that is left out, as `JackknifeResult.deletion` names it."""
        if not (self.units.stratified and self.keeps_strata):
            return "plain"
        return "weighted" if self.estimator.takes_weights else "replaced"

    @property
    def bundled(self) -> bool:
        """Whether `spread` is that of bundles of units."""
        return self._too_many and self._influence is None

    @property
    def counts(self) -> np.ndarray | None:
        """For the rows of a counted table, how many units each one's deletion stands for."""
        return self.estimator.dataset.counts if self.units.clusters is None else None

    @property
    def count(self) -> int:
        """The number of deletions."""
        return self.units.count if self.counts is None else len(self.counts)

    @cached_property
    def problem(self) -> Problem[Any]:
        """The problem whose replicate i lacks unit i."""
        if isinstance(source := self.estimator.source, Counted) and self.counts is not None:
            draws = CountedDeletions(source, self.units, self.kind == "weighted")
            return Problem.fixed(self._name, self.estimator, draws)
        return self._problem(_DELETIONS[self.kind](self.units))

    def values(self, runner: Runner) -> np.ndarray:
        """The values without each unit, units × k."""
        values = replicate(self.problem)(runner, 0, self.count)
        if self.kind != "replaced":
            return values
        return from_replacements(self.estimator.estimate, values, np.asarray(self.units.strata))

    def without(self, runner: Runner, draws: Deletions) -> np.ndarray:
        """The values without each bundle of `draws`, bundles × k."""
        return replicate(self._problem(draws))(runner, 0, draws.count)

    def spread(self, runner: Runner, key: int) -> Spread:
        """The moments of the leave-one-out values, within each stratum, with plain deletions."""
        estimator, units, layout = self.estimator, self.units, self._layout
        source = estimator.source
        if self.kind != "plain":
            return replace(self, keeps_strata=False).spread(runner, key)
        if (self._too_many or estimator.smoothed) and self._influence is not None:
            values = estimator.estimate - units.add_up(self._influence)
            return Spread.of(values, units.strata, self.counts)
        if self._too_many and isinstance(source, Counted) and not units.clusters:
            # Each resample lacks a bundle of its own, so no row has to be dealt into one.
            kept = Weights(SUBSET, key, units, units.sizes - np.round(units.sizes / BUNDLES))
            problem = Problem.fixed(self._name, estimator, Counts(source, kept))
            return Spread.of(replicate(problem)(runner, 0, BUNDLES), None)
        if self._too_many:
            draws, samples = random_bundles(units, key, BUNDLES)
            return Spread.of(self.without(runner, draws), samples)
        by_rows = estimator.source.in_memory and units.clusters is None and self.counts is None
        if by_rows and (exact := estimator.left_out()) is not None:
            return Spread.of(exact, units.strata)
        if layout is None or self.counts is not None or can_hold(estimator, layout, units):
            return Spread.of(self.values(runner), units.strata, self.counts)
        return self._spread_by_chunks(runner, layout)

    @cached_property
    def _layout(self) -> SumsLayout | None:
        return deletion_layout(self.estimator, self.units)

    @cached_property
    def _too_many(self) -> bool:
        # A deletion from sums finishes every group, which for many groups takes quadratic time.
        many_groups = self.estimator.n_groups > BUNDLES and self.estimator.source.in_memory
        if self.count <= MOST_DELETIONS:
            return False
        return self._layout is None or many_groups or self._needs_rows()

    def _needs_rows(self) -> bool:
        """Whether even the data's own comoments give no value, so each deletion is a refit."""
        estimator = self.estimator.values_only
        reducer, crosses = estimator.reducer, getattr(estimator.form, "cross", False)
        if reducer is None or not estimator.cancels or not (crosses or estimator.is_composed):
            return False
        reducer, n = reducer.extended(), estimator.sizes[None]
        if estimator.source.in_memory and estimator.dataset.counts is None and n.size == 1:
            sums = reducer.summed(estimator.matrix[None], np.ones((1, estimator.dataset.n)))
        else:  # This holds every row's cross-products, so it is slower.
            sums = estimator.totals[None]
        return bool(np.isnan(reducer.evaluate(estimator.outputs, sums, n)).all())

    @cached_property
    def _influence(self) -> np.ndarray | None:
        estimator, reason = self.estimator, "the jackknife needs all rows at once"
        influence = (estimator.in_memory(reason) if self.counts is None else estimator).influence()
        return None if influence is None else np.ascontiguousarray(influence)

    def _problem(self, draws: Deletions) -> Problem[Deletions]:
        def drawing(estimator: Estimator) -> Deletions:
            return replace(draws, units=units_of(estimator.source))

        return Problem(self._name, self.estimator, draws, drawing)

    @property
    def _name(self) -> str:
        return f"jackknife of {self.estimator.form.name}"

    def _spread_by_chunks(self, runner: Runner, layout: SumsLayout) -> Spread:
        """`spread` for rows that are on disk, or too many to hold the features of."""
        estimator, units = self.estimator, self.units
        sums = np.ascontiguousarray(estimator.totals[:, : layout.width])
        outline = replace(units, strata=None)  # Each chunk brings its own codes.
        of_chunk = partial(_chunk_spread, Totals(layout, sums, estimator.sizes), outline)
        spreads, unknown, first = [], [], 0
        passing = estimator.source.reduce(self.problem.name, of_chunk, layout.width, units.segments)
        for spread, rows, count in passing:
            spreads.append(spread)
            unknown += (first + rows).tolist()
            first += count
        problem, again = self.problem, np.array(unknown)
        if unknown and (values := from_rows(problem, runner, "by chunks", again)) is not None:
            strata = problem.in_memory("").draws.units.strata
            spreads.append(Spread.of(values, None if strata is None else strata[again]))
        return merged(spreads)


def _chunk_spread(totals: Totals, units: Units, chunk: Chunk) -> tuple[Spread, np.ndarray, int]:
    """A chunk's spread, the rows that got no values, and its number of rows."""
    units = units.within(chunk)
    values = totals.less_each(totals.layout.features(chunk.table, None), chunk.groups, units)
    rows = np.flatnonzero(np.isnan(values[:, 0]))
    return Spread.of(values, units.strata), rows[np.isnan(values[rows]).all(axis=1)], len(values)
