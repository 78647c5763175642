"""Polynomial and step functions."""

from __future__ import annotations

from typing import Any

import numpy as np

import resample_engine as rs

from .inputs import of_response
from .regression import coefficient_pvalues


@rs.model
def polynomial(formula: str, *, degree: int) -> rs.Linear:
    """A polynomial."""
    parsed = rs.Formula(formula)

    def prepare(data: Any) -> dict[str, Any]:
        x = parsed.predictors(data)[:, 0]
        low, high = np.quantile(x[:: len(x) // 1000 + 1], [0.1, 0.9])
        centre, half = (low + high) / 2, (high - low) * 0.625 or 1
        report = np.zeros((degree + 1, degree + 1))
        for d in range(degree + 1):
            report[: d + 1, d] = (
                np.polynomial.Chebyshev.basis(d, [centre - half, centre + half])
                .convert(kind=np.polynomial.Polynomial)
                .coef
            )
        return {
            "features": lambda rows: np.polynomial.chebyshev.chebvander(
                (parsed.predictors(rows)[:, 0] - centre) / half, degree
            ),
            "report": report,
        }

    return rs.Linear(
        **of_response(parsed), prepare=prepare, learns=False, classical_pvalue=coefficient_pvalues
    )


@rs.model
def step(formula: str, *, bins: int) -> rs.Linear:
    """A step function."""
    parsed = rs.Formula(formula)

    def prepare(data: Any) -> dict[str, Any]:
        x = parsed.predictors(data)[:, 0]
        cuts = np.linspace(x.min(), x.max(), bins + 1)[1:-1]
        design = np.eye(bins)
        design[:, 0] = 1
        return {"features": lambda rows: design[cuts.searchsorted(parsed.predictors(rows)[:, 0])]}

    return rs.Linear(**of_response(parsed), prepare=prepare, classical_pvalue=coefficient_pvalues)
