"""Gathering the `Evidence` from which a bootstrap's default intervals are chosen."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..arrays import stable_order
from ..data.columns import Labels
from ..draws.deletions import consecutive_bundles
from ..draws.units import Units
from ..engine.jackknife import LeaveOneOut
from ..engine.layout import unit_features
from ..engine.subtraction import deletion_layout
from ..errors import ReplicateError
from ..estimators.base import Estimator
from ..estimators.linear import LinearEstimator
from ..estimators.multivariate import MultivariateEstimator
from ..inference.clusters import FEWEST_CLUSTERS, FEWEST_IN_A_SAMPLE, ClusterDesign
from ..inference.defaults import Evidence
from ..inference.series import FEWEST_RUNS
from ..inference.spread import Spread
from ..kernels.least_squares import labelled_products
from ..linalg.packed import unpack
from ..scheduler import Runner
from .recognition import (
    bounded_of,
    eventless_samples,
    numeric_columns,
    powers_of,
    quantiles_of,
    rare_arm,
)

MOST_SAMPLES = 8
"""Among more compared samples than this, one with few clusters does not decide the rule."""


def gather(
    deletions: LeaveOneOut, runner: Runner, key: int, *, series: bool, expands: bool
) -> tuple[Evidence, list[str]]:
    """The evidence about a statistic on its data, and notes on how it was found.

    Parameters
    ----------
    series
        Whether the rows are a time series.
    expands
        Whether the expanded interval may be chosen, so that the jackknife's moments are needed.
    """
    evidence = _of_design(deletions, series)
    estimator, units = deletions.estimator, deletions.units
    runs = units.on_rows(consecutive_bundles(units).bundles) if series else None
    if evidence.few is not None and evidence.few.all() and not units.stratified:
        runs = None if units.clusters is None else units.clusters.codes
    runs = None if evidence.weighted else runs  # Order statistics know nothing of weights.
    evidence.quantiles, evidence.bounded = quantiles_of(estimator, runs), bounded_of(estimator)
    kinds = evidence.quantiles.values()
    if len(kinds) == len(evidence.estimates) and (not series or all(k.additive for k in kinds)):
        return evidence, []
    try:
        evidence.left_out, evidence.spread = _jackknife(evidence, deletions, runner, key, expands)
    except ReplicateError as error:  # If it fails on resamples too, they will say so.
        return evidence, [
            "The statistic fails when some rows are left out, so the default interval is found "
            f"without the jackknife's corrections. {str(error).rstrip('. ')}."
        ]
    if len(evidence.units) == estimator.n_groups <= 2:
        _add_kinds(evidence, estimator)
    return evidence, []


def _of_design(deletions: LeaveOneOut, series: bool) -> Evidence:
    """What the labels of the rows say, before the statistic is computed again."""
    estimator, units = deletions.estimator, deletions.units
    data, rows = estimator.source, estimator.sizes.astype(np.int64)
    evidence = partial(
        Evidence,
        estimates=estimator.estimate,
        stratified=units.stratified,
        weighted=data.is_weighted,
    )
    if series:
        sizes = np.bincount(consecutive_bundles(units).bundles)
        return evidence(design="series", units=np.full(len(rows), len(sizes)), sizes=sizes)
    if data.clusters is None:
        return evidence(design="rows", units=rows if data.pairs is None else rows[:1])
    count, codes = data.clusters.count, data.clusters.codes
    samples = len(rows) if len(rows) <= MOST_SAMPLES else 1
    groups = data.domains
    cells = codes * samples + groups.codes if groups is not None and samples > 1 else codes
    counts = np.bincount(cells, data.counts, count * samples).reshape(count, samples)
    by_sample = np.count_nonzero(counts, axis=0)
    too_few = count < FEWEST_CLUSTERS or by_sample.min() < FEWEST_IN_A_SAMPLE
    few = np.full(len(estimator.estimate), too_few)
    design = _of_coefficients(estimator, units)
    if design is not None:
        # The design shows a rare treatment too. With strata the expanded interval gains from them.
        fewest = FEWEST_CLUSTERS / (2 if units.stratified else 1)
        with np.errstate(all="ignore"):
            few |= design.effective_clusters < fewest - 1e-6
    elif not few.any() and (rare := rare_arm(estimator)):
        arm, few = rare
        design = ClusterDesign.of_means(counts.sum(axis=1)[:, None] * np.column_stack([arm, ~arm]))
    return evidence(
        design="clusters",
        units=by_sample,
        strata=units.strata,
        sizes=counts.sum(axis=1),
        clusters=design or ClusterDesign.of_means(counts),
        few=few,
    )


def _of_coefficients(estimator: Estimator, units: Units) -> ClusterDesign | None:
    """The clusters' design, if the values are the coefficients of a fit."""
    if isinstance(estimator, MultivariateEstimator):
        return _of_rows(estimator.model, units.clusters, len(estimator.responses))
    if not isinstance(estimator, LinearEstimator) or not estimator.of_coefficients:
        return estimator.cluster_design
    if estimator.whitening is not None and (layout := deletion_layout(estimator, units)):
        sums, report = unit_features(estimator, layout, units), estimator.whitening.report
        return ClusterDesign(partial(_unpacked, sums, report.shape[1]), report)
    return _of_rows(estimator, units.clusters)


def _of_rows(
    estimator: LinearEstimator, clusters: Labels | None, responses: int = 1
) -> ClusterDesign:
    assert clusters is not None
    design = estimator.fit.design
    basis = design.across_clusters
    loadings = np.pad(design.loadings, ((0, 0), (0, basis.shape[1] - design.q.shape[1])))
    return ClusterDesign(partial(_by_cluster, basis, clusters), np.tile(loadings, (responses, 1)))


def _by_cluster(basis: np.ndarray, clusters: Labels) -> Iterator[np.ndarray]:
    """Yield each cluster's cross-products of `basis`, for as many clusters at a time as fit."""
    order, rank = stable_order(clusters.codes, clusters.count), basis.shape[1]
    bounds, step = np.append(0, clusters.sizes.cumsum()), max(1, 2**20 // rank**2)
    for first in range(0, clusters.count, step):
        count = min(step, clusters.count - first)
        rows = order[bounds[first] : bounds[first + count]]
        own = np.ascontiguousarray(basis[rows])
        if rank > 32:  # Wide designs are multiplied by BLAS.
            yield np.array(
                [q.T @ q for q in np.split(own, bounds[first + 1 : first + count] - bounds[first])]
            )
        else:
            yield unpack(labelled_products(own, clusters.codes[rows] - first, count), rank)


def _unpacked(sums: np.ndarray, rank: int) -> Iterator[np.ndarray]:
    step = 2**20 // rank**2
    return (unpack(sums[first : first + step], rank) for first in range(0, len(sums), step))


def _jackknife(
    evidence: Evidence, deletions: LeaveOneOut, runner: Runner, key: int, expands: bool
) -> tuple[np.ndarray | None, Spread | None]:
    """Return the leave-one-out values and their spread, or None for what the rules will not use."""
    left_out = None
    if evidence.design == "series":
        runs = consecutive_bundles(deletions.units)
        if runs.count < FEWEST_RUNS:
            return None, None
        return (left_out := deletions.without(runner, runs)), Spread.of(left_out, None)
    if evidence.few is not None and evidence.few.any():
        left_out = deletions.values(runner)
        if not evidence.stratified:
            return left_out, Spread.of(left_out, deletions.units.strata)
    return left_out, deletions.spread(runner, key) if expands else None


def _add_kinds(evidence: Evidence, estimator: Estimator) -> None:
    """Add what shows a value of one or two samples to be a variance or a proportion."""
    spread, shape, samples = evidence.spread, evidence.shape, len(evidence.units)
    if spread is None or shape is None:
        constant = (samples == 1) & np.isin(evidence.estimates, (0, 1))[None]
    else:
        evidence.powers = powers_of(estimator)
        constant = np.isnan(shape[:1]).repeat(samples, axis=0)
        if evidence.independent_rows and len(spread.strata) == samples:
            constant |= spread.sums[2] < 1e-20
    if (constant := constant & np.isfinite(evidence.estimates)).any():
        evidence.eventless = eventless_samples(estimator, constant)
    ranges = [float(column.max() - column.min()) for column in numeric_columns(estimator).values()]
    evidence.steps = (*evidence.steps, *ranges)
    evidence.saturates = estimator.reducer is None and (any(ranges) or not ranges)
