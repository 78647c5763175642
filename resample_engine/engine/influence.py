"""Cluster-robust standard errors of any function of sums, from each cluster's influence.

A cluster's influence is the slopes of the values in the sums, times the cluster's own sums. The
variance of an estimate is that of the total influence, which is estimated from the influences'
spread within each stratum. For least squares that is the CR1 sandwich.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..data.table import Draw
from ..draws.base import WeightDraws
from ..draws.responses import NewResponses
from ..draws.units import Units, units_of
from ..estimators.base import Batched, Estimator
from ..kernels.moments import variance_of_totals
from ..tiles import tile_size
from .layout import SumsLayout, unit_features
from .plans import Computation, in_tiles
from .problem import Problem

MOST_SLOPES = 128
"""A slope takes two evaluations, so a statistic of more sums than this has no cluster errors."""

FEWEST_IN_A_STRATUM = 4
"""A smaller stratum is often redrawn as copies of one unit, which show no variance. The errors that
studentize then ignore the strata, as a regression's always do. The draws still allow for them."""

_WEIGHTED = "standard errors under weights need all rows at once"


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
    if _weighted_rows(estimator):
        estimator = estimator.in_memory(_WEIGHTED)
    units = units_of(estimator.source)
    if (layout := _layout(estimator, units)) is not None:
        of_weights = _with_errors(estimator, layout, units, unit_features(estimator, layout, units))
        return of_weights(np.ones((1, units.count)))[0, layout.outputs.width :]
    if estimator.with_standard_errors.output_reducer is None and not estimator.has_all_rows:
        estimator = estimator.in_memory("its standard errors need all rows at once")
    return estimator.standard_error()


def by_influence(problem: Problem[WeightDraws]) -> Computation | None:
    """The values and their standard errors, under weights on the clusters."""
    if problem.estimator.gives_standard_errors and _weighted_rows(problem.estimator):
        problem = problem.in_memory(_WEIGHTED)
    estimator, units = problem.estimator, problem.draws.units
    if not estimator.gives_standard_errors or (layout := _layout(estimator, units)) is None:
        return None
    of_weights = _with_errors(estimator, layout, units, unit_features(estimator, layout, units))
    # Each tile reads all the clusters' sums, so it has several replicates if memory allows.
    numbers = units.count * layout.outputs.width
    size = max(tile_size(numbers, 1024), tile_size(numbers, 4, 2**21))
    return _checked(problem, Batched(of_weights, size), problem.draws.tile)


def by_influence_of_responses(problem: Problem[NewResponses]) -> Computation | None:
    """The values and their standard errors, where every cluster stays and its responses change."""
    estimator, units = problem.estimator, units_of(problem.source)
    if not estimator.gives_standard_errors or (layout := _layout(estimator, units)) is None:
        return None

    def of_tile(tile: Draw) -> np.ndarray:
        groups = None if estimator.groups is None else np.tile(estimator.groups, tile.count)
        matrix = estimator.tile_matrix(tile)
        features = layout.of_matrix(matrix.reshape(-1, matrix.shape[2]), groups)
        sums = np.array([units.add_up(rows) for rows in features.reshape(*matrix.shape[:2], -1)])
        return _with_errors(estimator, layout, units, sums)(np.ones((tile.count, units.count)))

    batched = Batched(of_tile, tile_size(estimator.dataset.n * estimator.n_groups))
    return _checked(problem, batched, problem.draws.tile)


def _weighted_rows(estimator: Estimator) -> bool:
    """Whether the form's own errors would ignore weights, so that each row stands as a cluster."""
    source = estimator.source
    return source.is_weighted and source.clusters is None and not estimator.sees_clusters


def _layout(estimator: Estimator, units: Units) -> SumsLayout | None:
    """The layout of the clusters' sums, if there are clusters and the values are of sums."""
    if units.clusters is None and not _weighted_rows(estimator):
        return None
    return SumsLayout.of(estimator.values_only, units, keeps_sizes=False, separates_groups=False)


def _checked(problem: Problem[Any], batched: Batched, inputs: Any) -> Computation:
    """Where sums cancel, the rows give the values, and any errors that allow for clusters."""
    reference = problem if problem.estimator.sees_clusters else problem.values_only
    return Computation(in_tiles(problem, batched, inputs).compute, reference)


def _with_errors(
    estimator: Estimator, layout: SumsLayout, units: Units, features: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from B × clusters weights to the values and their standard errors.

    `features` is clusters × columns, or a stack of B such if the replicates' responses differ.
    """
    if units.stratified and (estimator.sees_clusters or units.sizes.min() < FEWEST_IN_A_STRATUM):
        units = Units(units.sizes.sum(keepdims=True), None, units.clusters)
    terms = features.reshape(*features.shape[:-1], layout.n_groups, -1)
    influence = layout.reducer.influence(layout.outputs, terms)
    return partial(_values_and_errors, layout, units, features, influence, estimator.sees_clusters)


@np.errstate(all="ignore")
def _values_and_errors(
    layout: SumsLayout,
    units: Units,
    features: np.ndarray,
    influence: Callable[..., np.ndarray],
    fail_together: bool,
    weights: np.ndarray,
) -> np.ndarray:
    totals = weights @ features if features.ndim == 2 else (weights[:, None] @ features)[:, 0]
    values, effects = layout.evaluate(totals), influence(*layout.unpack(totals))
    if units.order is not None:
        effects, weights = effects.take(units.order, axis=2), weights.take(units.order, axis=1)
    errors = np.sqrt(variance_of_totals(np.ascontiguousarray(effects), weights, units.bounds))
    if fail_together:
        errors[np.isnan(values)] = np.nan
    return np.hstack([values, errors])
