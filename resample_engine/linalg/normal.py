"""The solver: least squares for a batch of fits, by the Cholesky factors of cross-products.

The response is the last column. A column that the earlier ones explain is left out of a factor,
where it has zeros, and gets a coefficient of 0.
"""

from __future__ import annotations

import numpy as np

from ..kernels.least_squares import back_solve, cholesky, forward_solve
from .packed import pack
from .tolerances import NULL_ENTRY


def factor(
    packed: np.ndarray, columns: int, indicators: int, floors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Cholesky factors of packed cross-products, and which of them are suspect."""
    return cholesky(np.ascontiguousarray(packed), columns, indicators, np.ascontiguousarray(floors))


def solution(factors: np.ndarray, column: int) -> np.ndarray:
    """Return B × `column` coefficients, of that column on the ones before it."""
    return back_solve(factors, np.ascontiguousarray(factors[:, column, :column]))


def null_space(factors: np.ndarray, p: int) -> np.ndarray:
    """Return B × p × a: each aliased one of p columns, less the combination that it equals.

    A fit has zeros for a column that only other fits alias.
    """
    aliased = factors.diagonal(axis1=1, axis2=2)[:, :p] == 0
    columns = np.flatnonzero(aliased.any(axis=0))
    null = np.zeros((len(factors), p, len(columns)))
    for place, j in enumerate(columns.tolist()):
        null[:, :j, place], null[:, j, place] = -solution(factors, j), 1
    return np.where(np.abs(null) < NULL_ENTRY, 0, null) * aliased[:, None, columns]


def least_squares(
    products: np.ndarray, *, penalised: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Solve a stack of cross-products, B × (p + 1) × (p + 1), whose last column is the response.

    The columns should be centred, but may have any units. If the products are `penalised`, no
    column is taken to be aliased, and a fit is NaN if they have lost too many digits to solve it.

    Returns
    -------
    coefficients, null
        One solution of each fit, B × p, and its null space for `estimable`, B × p × a.

    Examples
    --------
    >>> from resample_engine.linalg import estimable
    >>> rows = np.array([[1.0, 2, 3], [-1, -2, -3]])
    >>> coefficients, null = least_squares((rows.T @ rows)[None])
    >>> coefficients.round(9), estimable(np.array([[1, 0], [1, 2]]), null[0])
    (array([[3., 0.]]), array([False,  True]))
    """
    p, scales = products.shape[-1] - 1, np.sqrt(np.abs(products.diagonal(axis1=1, axis2=2)))
    scales[scales == 0] = 1
    packed = pack(products / scales[:, :, None] / scales[:, None])
    # An infinite floor makes every fit suspect, which saves the work of finding out.
    floors = np.full(len(packed), 0.0 if penalised else np.inf)
    packed[:, -1] += 1  # This changes no coefficient, and keeps an exact fit from being suspect.
    factors, suspect = factor(packed, p + 1, 0 if penalised else p, floors)
    coefficients = solution(factors, p) * scales[:, p:] / scales[:, :p]
    coefficients[suspect & penalised | ~np.isfinite(packed).all(axis=1)] = np.nan
    return coefficients, null_space(factors, p) / scales[:, :p, None]


def determined(products: np.ndarray) -> np.ndarray:
    """Which coefficients each of (...) × p × p cross-products determines, (...) × p.

    The columns must be of like size, with sums that are exact or nearly so, as dummies' are.
    """
    p = products.shape[-1]
    packed = pack(products).reshape(-1, p * (p + 1) // 2)
    factors = factor(packed, p, p, np.zeros(len(packed)))[0]
    return forward_solve(factors, np.eye(p))[1].reshape(products.shape[:-1])
