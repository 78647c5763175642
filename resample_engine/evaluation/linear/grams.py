"""Least squares under weights, by a weighted product of the design for each resample.

This serves designs too wide to hold every row's cross-products, and errors that need each row.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ...kernels.sums import labelled_sums
from ...scheduler import Plan
from ..routes import WeightDraws, in_tiles, tile_size
from ..values import Values
from .evaluator import LinearEvaluator
from .fixed import cluster_factor
from .summed import LinearReducer, SummedFit, robust_errors


def gram_plan(
    name: str, evaluator: LinearEvaluator, draws: WeightDraws, errors: bool
) -> Plan | None:
    """The plan, if the form's functions can do without residuals."""
    if evaluator.reducer is None or (errors and evaluator.form.standard_error is not robust_errors):
        return None
    columns = np.ascontiguousarray(evaluator.matrix.T)
    compute = partial(_tile, evaluator.reducer, evaluator.values, columns, draws, errors)
    return in_tiles(name, compute, tile_size(columns.size, 64, 2**17), None)


def _tile(
    reducer: LinearReducer,
    values: Values,
    columns: np.ndarray,
    draws: WeightDraws,
    errors: bool,
    start: int,
    stop: int,
) -> np.ndarray:
    on_units = draws.tile(start, stop)
    weights, clusters = draws.units.on_rows(on_units), draws.units.clusters
    drawn = np.flatnonzero(weights[0]) if len(weights) == 1 else slice(None)
    columns, weights = columns[:, drawn], weights[:, drawn]
    scaled = columns * np.sqrt(weights)[:, None]
    grams = scaled @ scaled.swapaxes(1, 2)
    fit = reducer.fit(grams[:, np.tri(len(columns), dtype=bool)], weights.sum(axis=1))
    found = [values.many(reducer.form.finish(fit), len(weights))]  # type: ignore[misc]
    if errors and clusters is None:
        effects = fit.row_influence(columns, hc3=True)
        found.append(np.sqrt((effects * effects) @ weights[..., None])[..., 0])
    elif errors and clusters is not None:
        found.append(_cluster_errors(fit, columns, clusters.codes[drawn], on_units))
    return np.where(fit.suspect[:, None], np.nan, np.hstack(found))


def _cluster_errors(
    fit: SummedFit, columns: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    scores = (columns[:-1] * (fit.residual_weights @ columns)[:, None]).reshape(-1, len(codes))
    sums = labelled_sums(np.ascontiguousarray(scores.T), codes, weights.shape[1])
    effects = fit.loadings @ fit.inverse_factors @ sums.T.reshape(len(weights), -1, len(sums))
    factor = cluster_factor(weights.sum(axis=1), fit.n, fit.rank)
    return np.sqrt(((effects * effects) @ weights[..., None])[..., 0] * factor[:, None])
