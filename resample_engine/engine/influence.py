"""Cluster-robust standard errors of any function of sums, from each cluster's influence.

A cluster's influence is the slopes of the values in the sums, times the cluster's own sums. The
variance of an estimate is that of the total influence, which is estimated from the influences'
spread within each stratum. For least squares that is the CR1 sandwich.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.table import Draw
from ..draws.base import WeightDraws
from ..draws.responses import NewResponses
from ..draws.units import Units, units_of
from ..estimators.base import Estimator
from ..estimators.offers import Batched
from ..kernels.moments import variance_of_totals
from ..tiles import tile_size
from .layout import SumsLayout, unit_features
from .plans import Compute, in_tiles, with_row_fallback
from .problem import Problem

MOST_SLOPES = 128
"""A slope takes two evaluations, so a statistic of more sums than this has no cluster errors."""

FEWEST_IN_A_STRATUM = 4
"""A smaller stratum is often redrawn as copies of one unit, which show no variance. The errors that
studentize then ignore the strata, as a regression's always do. The draws still allow for them."""


def has_standard_errors(estimator: Estimator) -> bool:
    """Whether each replicate can have a standard error."""
    if not estimator.has_standard_errors:
        return False
    source, reducer = estimator.source, estimator.reducer
    plain = (source.clusters or source.pairs) is None and not source.is_weighted
    if plain or estimator.sees_clusters or reducer is None:
        return True
    return reducer.width * estimator.n_groups <= MOST_SLOPES


def standard_error(estimator: Estimator) -> np.ndarray:
    """The standard errors on the data as given, by the method that the replicates use."""
    reason, source = "its standard errors need all rows at once", estimator.source
    if _weighted_rows(estimator):
        estimator = estimator.at_hand(reason)
    richer, units = estimator.with_standard_errors, units_of(estimator.source)
    by_units = bool(source.clusters or source.pairs) or _weighted_rows(estimator)
    if by_units and (apart := richer.apart(units if estimator.source.in_memory else None)):
        if not estimator.source.in_memory:
            return standard_error(estimator.in_memory(reason))
        each = [own.values_only for own in apart[0]]
        outputs = apart[1](*(np.hstack([own.estimate, standard_error(own)])[None] for own in each))
        return outputs[0, len(estimator.estimate) :]
    if (layout := _layout(estimator, units)) is not None:
        counts = None if units.clusters else estimator.as_given.weights
        weights = np.ones(units.count) if counts is None else counts
        return _with_errors(estimator, layout, units)(weights[None])[0, layout.outputs.width :]
    if richer.output_reducer is None and not estimator.has_all_rows:
        estimator = estimator.in_memory(reason)
    return estimator.standard_error()


def by_influence(problem: Problem[WeightDraws]) -> Compute | None:
    """The values and their standard errors, under weights on the clusters."""
    if not problem.estimator.gives_standard_errors:
        return None
    if _weighted_rows(problem.estimator):
        problem = problem.in_memory("standard errors under weights need all rows at once")
    estimator, units = problem.estimator.values_only, problem.draws.units
    if (layout := _layout(estimator, units)) is None:
        return None
    # Each tile reads all the clusters' sums, so it has several replicates if memory allows.
    numbers = (units.count if units.clusters else estimator.dataset.n) * layout.outputs.width
    size = max(tile_size(numbers, 1024), tile_size(numbers, 4, 2**21))
    return _checked(problem, Batched(_with_errors(estimator, layout, units), size))


def by_influence_of_responses(problem: Problem[NewResponses]) -> Compute | None:
    """The values and their standard errors, where every cluster stays and its responses change."""
    estimator, units = problem.estimator.values_only, units_of(problem.source)
    if not problem.estimator.gives_standard_errors or (layout := _layout(estimator, units)) is None:
        return None

    def of_tile(tile: Draw) -> np.ndarray:
        groups = None if estimator.groups is None else np.tile(estimator.groups, tile.count)
        matrix = estimator.tile_matrix(tile)
        features = layout.of_matrix(matrix.reshape(-1, matrix.shape[2]), groups)
        sums = np.array([units.add_up(rows) for rows in features.reshape(*matrix.shape[:2], -1)])
        return _with_errors(estimator, layout, units, sums)(np.ones((tile.count, units.count)))

    return _checked(problem, Batched(of_tile, tile_size(estimator.dataset.n * estimator.n_groups)))


def _weighted_rows(estimator: Estimator) -> bool:
    """Whether the form's own errors would ignore weights, so that each row stands as a cluster."""
    source = estimator.source
    return source.is_weighted and source.clusters is None and not estimator.sees_clusters


def _layout(estimator: Estimator, units: Units) -> SumsLayout | None:
    """The layout of the clusters' sums, if there are clusters and the values are of sums."""
    if units.clusters is None and not _weighted_rows(estimator):
        return None
    return SumsLayout.of(estimator, units, keeps_sizes=False, separates_groups=False)


def _checked(problem: Problem[Any], batched: Batched) -> Compute:
    """Where sums cancel, the rows give the values, and any errors that allow for clusters."""
    own = problem.estimator
    reference = replace(problem, estimator=own if own.sees_clusters else own.values_only)
    return with_row_fallback(reference, in_tiles(problem, batched, problem.draws.tile))


def _with_errors(
    estimator: Estimator, layout: SumsLayout, units: Units, stack: np.ndarray | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from B × clusters weights to the values and their standard errors.

    If the replicates' responses differ, `stack` has each one's sums: B × clusters × columns.
    """
    features = unit_features(estimator, layout, units) if stack is None else stack
    if units.stratified and (estimator.sees_clusters or units.sizes.min() < FEWEST_IN_A_STRATUM):
        units = Units(units.sizes.sum(keepdims=True), None, units.clusters)
    if units.clusters is None:  # The rows of a counted table each stand for several units.
        units = Units.of(estimator.dataset.n, units.strata)
    terms = features.reshape(*features.shape[:-1], layout.n_groups, -1)
    influence = layout.reducer.influence(layout.outputs, terms)
    fail_together = estimator.sees_clusters

    @np.errstate(all="ignore")
    def outputs(weights: np.ndarray) -> np.ndarray:
        totals = weights @ features if stack is None else (weights[:, None] @ stack)[:, 0]
        values, effects = layout.evaluate(totals), influence(*layout.unpack(totals))
        if units.order is not None:
            effects, weights = effects.take(units.order, axis=2), weights.take(units.order, axis=1)
        errors = np.sqrt(variance_of_totals(np.ascontiguousarray(effects), weights, units.bounds))
        if fail_together:
            errors[np.isnan(values)] = np.nan
        return np.hstack([values, errors])

    return outputs
