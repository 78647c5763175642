"""Tests of a regression's residuals."""

from __future__ import annotations

import numpy as np

import resample_engine as rs

from .classical import chi2_pvalue
from .inputs import of_design


def _koenker(fit: rs.Fit) -> tuple[np.ndarray, int]:
    share, df = fit.explained(fit.residuals**2)
    return fit.n * share, df


@rs.statistic
def breusch_pagan(formula: str) -> rs.Linear:
    """Koenker's form of the Breusch-Pagan statistic, for unequal error variances."""
    return rs.Linear(
        **of_design(formula),
        finish=lambda fit: _koenker(fit)[0],
        classical_pvalue=lambda fit, side: chi2_pvalue(*_koenker(fit), side),
        tested="residuals",
        alternative="greater",
        null="the errors' variance does not depend on the predictors",
    )
