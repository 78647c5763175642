"""Ridge regression."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

import resample_engine as rs

from .designs import UNRELATED, cross_products, of_moments, of_response
from .regression import ols


@rs.model
def ridge(formula: str, alpha: float = 1.0) -> rs.Model | rs.Linear:
    """Ridge regression: it minimises the residual sum of squares plus alpha × the squared slopes.

    As in scikit-learn, the intercept is not penalised and the predictors are not rescaled. To put
    them on one scale, write ``"y ~ scale(x) + scale(z)"``.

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
        return ols(formula)

    def finish(summary: rs.Summary) -> np.ndarray:
        products = cross_products(summary, centred=parsed.intercept)
        system, diagonal = products[:, :-1, :-1], np.arange(products.shape[1] - 1)
        # The floor keeps a penalty that rounding would lose from leaving the system singular.
        system[:, diagonal, diagonal] += np.maximum(alpha, 1e-14 * system[:, diagonal, diagonal])
        slopes = np.linalg.solve(system, products[:, :-1, -1:])[..., 0]
        if not parsed.intercept:
            return slopes
        mean = summary.mean
        return np.column_stack([mean[:, -1] - np.vecdot(mean[:, :-1], slopes), slopes])

    def prepare(data: Any) -> dict[str, Any]:
        design = parsed.design(data)
        return {
            "features": design,
            "names": design.names,
            "statistic": of_moments(parsed, design, finish),
            "penalty": [0.0] * design.intercept + [alpha] * (len(design.names) - design.intercept),
            # Below that of least squares, and falling as the penalty grows.
            "complexity": len(design.names) - alpha / (1 + alpha),
        }

    return rs.Model(
        **of_response(parsed),
        prepare=prepare,
        learns=parsed.learns,
        predict=lambda coefficients, x: x @ coefficients,
        null=UNRELATED,
    )
