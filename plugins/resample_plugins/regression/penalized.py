"""Ridge regression."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

import resample_engine as rs

from .designs import (
    UNRELATED,
    Solved,
    Terms,
    chosen_terms,
    cross_products,
    of_moments,
    of_response,
    summary_of,
)
from .least_squares import ols
from .levels import Levels


@rs.model
def ridge(formula: str, alpha: float = 1.0, *, terms: Terms = None) -> rs.Model | rs.Linear:
    """Ridge regression: it minimises the residual sum of squares plus alpha × the squared slopes.

    As in scikit-learn, the intercept is not penalised and the predictors are not rescaled. To put
    them on one scale, write ``"y ~ scale(x) + scale(z)"``. A coefficient is NaN in a resample
    that lacks one of the levels which it compares. `terms` chooses those to report, as in `ols`.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [-1, 0, 1], "y": [1, 3, 5]})
    >>> rs.evaluate(data, ridge("y ~ x", alpha=2)).round(6).to_dict()
    {'Intercept': 3.0, 'x': 1.0}
    """
    parsed = rs.Formula(formula)
    if not isinstance(alpha, Real) or not 0 <= alpha < math.inf:
        raise rs.InputError(f"alpha={alpha!r} must be a finite number of at least 0.")
    if alpha == 0:
        return ols(formula, terms=terms)

    def finish(summary: rs.Summary) -> np.ndarray:
        fits = _solved(summary, alpha, centred=parsed.intercept)
        return (fits.with_intercept(summary.mean) if parsed.intercept else fits).solution

    def prepare(data: Any) -> dict[str, Any]:
        design = parsed.design(data)
        chosen, levels = chosen_terms(design, terms), Levels.of(parsed, design, data)

        def marked(summary: rs.Summary) -> np.ndarray:
            lost = levels is not None and levels.lost_in_sums(_design_products(summary, design))
            return np.where(lost, np.nan, finish(summary))

        fields: dict[str, Any] = {
            "features": design,
            "names": [design.names[j] for j in chosen],
            "statistic": of_moments(parsed, design, marked, chosen),
            "penalty": [0.0] * design.intercept + [alpha] * (len(design.names) - design.intercept),
            # Below that of least squares, and falling as the penalty grows.
            "complexity": len(design.names) - alpha / (1 + alpha),
        }
        if levels is None and terms is None:
            return fields

        def fit(x: np.ndarray, y: np.ndarray) -> _Fit:
            summary = summary_of(np.column_stack([x[:, design.intercept :], y]))
            return _Fit(finish(summary)[0], marked(summary)[0, chosen])

        return fields | {
            "fit": fit,
            "predict": lambda fitted, x: x @ fitted.solution,
            "coefficients": lambda fitted: fitted.coefficients,
        }

    return rs.Model(
        **of_response(parsed),
        prepare=prepare,
        learns=parsed.learns,
        predict=lambda coefficients, x: x @ coefficients,
        null=UNRELATED,
    )


def _solved(summary: rs.Summary, alpha: float, *, centred: bool) -> Solved:
    """Solve from the cross-products, or from the rows if those have lost too many digits."""
    products = cross_products(summary, centred=centred)
    j = np.arange(products.shape[1] - 1)
    products[:, j, j] += alpha
    slopes, no_null = rs.linalg.least_squares(products, penalised=True)
    if summary.rows is not None and np.isnan(slopes).any() and np.isfinite(products).all():
        deviations, weights = summary.rows
        rows = (deviations if centred else deviations + summary.mean) * np.sqrt(weights)[:, None]
        slopes[0] = _from_rows(rows[:, :-1], rows[:, -1], alpha)
    return Solved(slopes, no_null)


def _from_rows(x: np.ndarray, y: np.ndarray, alpha: float) -> np.ndarray:
    """Return the slopes as a combination of the rows of R, from a pivoted QR of `x`.

    They then have no part in the null space, however small the penalty is beside the columns.
    """
    from scipy import linalg

    effects, r, pivots = linalg.qr_multiply(x, y, pivoting=True)
    # Rounding must not tell collinear columns apart, such as a total and the sum of its parts.
    r[np.abs(r) < 1e-14 * np.linalg.norm(r, axis=0)] = 0
    factor = linalg.cho_factor(r @ r.T + alpha * np.eye(len(r)))
    return (linalg.cho_solve(factor, effects) @ r)[np.argsort(pivots)]


class _Fit(NamedTuple):
    """The solution that predicts, and its chosen terms with NaN where a level was absent."""

    solution: np.ndarray
    coefficients: np.ndarray


def _design_products(summary: rs.Summary, design: rs.Design) -> np.ndarray:
    """Return the cross-products of the design's columns, its intercept included, B × p × p."""
    slopes = cross_products(summary, centred=False)[:, :-1, :-1]
    if not design.intercept:
        return slopes
    sums = np.hstack([summary.n, summary.n * summary.mean[:, :-1]])
    products = np.empty((*sums.shape, sums.shape[1]))
    products[:, 0], products[:, :, 0], products[:, 1:, 1:] = sums, sums, slopes
    return products
