"""Linear regression."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

import resample_engine as rs

from .classical import t_pvalue
from .inputs import of_design


def coefficient_pvalues(fit: rs.Fit, alternative: str) -> np.ndarray:
    return t_pvalue(
        fit.coefficients / fit.classical_errors, (fit.n - fit.rank)[:, None], alternative
    )


@rs.model
def ols(formula: str, *, weights: Hashable = None) -> rs.Linear:
    """Least squares, optionally with a column of observation weights."""
    fields = of_design(formula, weights)

    def prepare(data: Any) -> dict[str, Any]:
        design = fields["prepare"](data)["features"]
        return {"features": design, "names": design.names}

    return rs.Linear(
        **fields | {"prepare": prepare}, weights=weights, classical_pvalue=coefficient_pvalues
    )
