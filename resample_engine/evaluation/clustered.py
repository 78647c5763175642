"""Cluster-robust standard errors of any function of sums, from each cluster's sums."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ..contract.models import Linear
from ..data.table import Draw
from ..draws.units import Units
from ..kernels.moments import variance_of_totals
from .evaluator import Evaluator
from .tally import Tally


def clustered(
    tally: Tally, features: np.ndarray, units: Units
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from B × clusters weights to the values and their errors.

    `features` is clusters × m, or a stack of B such if the replicates' responses differ.
    """
    by_group = features.reshape(*features.shape[:-1], tally.n_groups, -1)
    with np.errstate(all="ignore"):
        spreads = np.linalg.norm(by_group, axis=-3).reshape(-1, *by_group.shape[-2:]).max(axis=0)
    terms = tally.reducer.for_influence(by_group)
    return partial(_values_and_errors, tally, features, terms, spreads, units)


def _values_and_errors(
    tally: Tally,
    features: np.ndarray,
    terms: np.ndarray,
    spreads: np.ndarray,
    units: Units,
    weights: np.ndarray,
) -> np.ndarray:
    raw = weights @ features if features.ndim == 2 else (weights[:, None] @ features)[:, 0]
    values = tally.evaluate(raw)
    with np.errstate(all="ignore"):
        effects, factor = tally.reducer.influence(tally.values, *tally.unpack(raw), terms, spreads)
        errors = np.sqrt(_variance(effects, weights, units) * factor[:, None])
    if isinstance(tally.reducer.form, Linear):  # Where its fit is in doubt, so are its errors.
        errors[np.isnan(values)] = np.nan
    return np.hstack([values, errors])


def clustered_responses(tally: Tally, evaluator: Evaluator, units: Units, tile: Draw) -> np.ndarray:
    """`clustered` for a tile of draws that change the responses and keep every cluster."""
    count, n = next(iter(tile.changed.values())).shape
    groups = None if evaluator.groups is None else np.tile(evaluator.groups, count)
    matrix = evaluator.tile_matrix(tile, count).reshape(count * n, -1)
    features = tally.features(evaluator.dataset.table, groups, matrix).reshape(count, n, -1)
    sums = np.array([units.add_up(rows) for rows in features])
    return clustered(tally, sums, units)(np.ones((count, units.count)))


def _variance(effects: np.ndarray, weights: np.ndarray, units: Units) -> np.ndarray:
    """The variance of the total of B × k × clusters `effects`, from their spread within strata."""
    if units.order is not None:
        effects, weights = effects.take(units.order, axis=2), weights.take(units.order, axis=1)
    return variance_of_totals(np.ascontiguousarray(effects), weights, units.bounds)
