"""Standard errors from influence: the sandwich.

A unit's influence on an estimate is its linear effect on it. For least squares, row i has the
influence (X'X)⁻¹ xᵢ eᵢ, where eᵢ is its residual, and a cluster has the sum of its rows'. The
variance of the estimate is the sum of the units' squared influences, with a correction because
residuals are smaller than errors:

- HC3 divides each row's influence by 1 - hᵢ, where hᵢ is its leverage. The result is exactly how
  far the estimate moves when that row is left out (MacKinnon and White, 1985).
- CR1 multiplies the variance by G / (G - 1) × (n - 1) / (n - k), for G clusters, n rows and k
  coefficients (Cameron and Miller, 2015).

Influences are arrays of (...) × values × units.
"""

from __future__ import annotations

import numpy as np

from ..kernels.sums import labelled_sums
from .tolerances import FULL_LEVERAGE

Count = float | np.ndarray


def standard_errors(influence: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
    """The root of the summed squares, with each unit counted as often as it was drawn."""
    if counts is None:
        return np.sqrt(np.vecdot(influence, influence))
    return np.sqrt((influence * influence) @ counts[..., None])[..., 0]


def inflation(leverage: np.ndarray) -> np.ndarray:
    """HC3's 1 / (1 - leverage), or 0 for a row that is fitted exactly whatever its response."""
    room = 1 - leverage
    return np.divide(1, room, out=np.zeros_like(room), where=room > FULL_LEVERAGE)


def by_cluster(influence: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Each cluster's influence, from its rows'."""
    by_row = np.ascontiguousarray(influence.reshape(-1, len(codes)).T)
    return labelled_sums(by_row, codes, count).T.reshape(*influence.shape[:-1], count)


def residual_factor(n: Count, rank: Count) -> np.ndarray:
    """The part of CR1's correction to a standard error that allows for the fitted coefficients."""
    return np.sqrt(np.divide(n - 1, n - rank))


def cluster_factor(clusters: Count, n: Count, rank: Count) -> np.ndarray:
    """CR1's whole correction to a standard error."""
    return np.sqrt(np.divide(clusters, clusters - 1)) * residual_factor(n, rank)
