"""Checks of a regression's residuals. Each takes a formula or a least-squares model."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import chi2_pvalue, from_tails
from .least_squares import design_of, least_squares, of_fit


@rs.statistic
def breusch_pagan(formula: str | rs.Linear) -> rs.Linear:
    """The Breusch-Pagan statistic for unequal error variances, in Koenker's (1981) form.

    It is n R² of the squared residuals on the design and a constant. The classical p-value is
    chi-squared, with degrees of freedom from the rank.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": range(1, 9), "y": [2, 4, 5, 9, 8, 15, 10, 21]})
    >>> round(rs.permutation_test(data, breusch_pagan("y ~ x"), seed=1).statistic, 4)
    4.9973
    """
    return of_fit(
        least_squares(formula, weighted=False),
        finish=lambda fit: _koenker(fit)[0],
        grows=True,
        classical_pvalue=lambda fit, side: chi2_pvalue(*_koenker(fit), side),
        tested="residuals",
        alternative="greater",
        null="the errors' variance does not depend on the predictors",
    )


def _koenker(fit: rs.Fit) -> tuple[np.ndarray, int]:
    share, df = fit.explained(fit.residuals**2)
    return fit.n * share if df else share * np.nan, df


@rs.statistic
def durbin_watson(formula: str | rs.Linear) -> rs.Linear:
    """The Durbin-Watson statistic of the residuals in row order: below 2 if neighbours are alike.

    The classical p-value is from the beta distribution with the statistic's exact mean and
    variance under normal errors (Durbin and Watson, 1971).

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"y": [1, 1, 1, 3, 3, 3]})
    >>> round(rs.permutation_test(data, durbin_watson("y ~ 1")).statistic, 4)
    0.6667
    """

    def learn(model: rs.Linear, data: Any) -> dict[str, Any]:
        shape = _beta_shape(design_of(model, data))

        def pvalue(fit: rs.Fit, alternative: str) -> np.ndarray:
            from scipy.special import betainc, betaincc

            share = _durbin_watson(fit) / 4
            return from_tails(betainc(*shape, share), betaincc(*shape, share), alternative)

        return {"classical_pvalue": pvalue}

    return of_fit(
        least_squares(formula, weighted=False),
        learn,
        finish=_durbin_watson,
        tested="residuals",
        ordered=True,
        null_value=2,
        null="the errors of neighbouring rows are independent",
    )


def _durbin_watson(fit: rs.Fit) -> np.ndarray:
    changes = np.diff(fit.residuals, axis=1)
    return np.vecdot(changes, changes) / fit.rss


def _beta_shape(x: np.ndarray) -> tuple[float, float]:
    """The statistic is e'Ae / e'e. Its moments follow from the traces of MA and (MA)²."""
    q = rs.linalg.orthonormal(x)
    (n, rank), changes = q.shape, np.diff(q, axis=0)
    inner, second = changes.T @ changes, np.diff(changes, axis=0, prepend=0, append=0)
    trace = 2 * (n - 1) - np.trace(inner)
    square = 2 * (3 * n - 4) - 2 * (second**2).sum() + (inner**2).sum()
    with np.errstate(all="ignore"):
        mean = trace / (n - rank)
        variance = 2 * (square - trace * mean) / ((n - rank) * (n - rank + 2))
        total = mean * (4 - mean) / variance - 1
        return total * mean / 4, total * (1 - mean / 4)


@rs.statistic
def shapiro(formula: str | rs.Linear) -> rs.Linear:
    """The Shapiro-Wilk W of the residuals: below 1 as far as they are not normal.

    Rearranging residuals would keep their shape, so its tests refit to new normal errors. That
    allows for the design, which the classical p-value (SciPy's) does not.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"y": [1, 2, 3, 4, 5, 6, 40]})
    >>> rs.permutation_test(data, shapiro("y ~ 1"), seed=1).pvalue < 0.01
    True
    """

    def finish(fit: rs.Fit) -> np.ndarray:
        ordered = np.sort(fit.residuals, axis=1)
        ordered -= ordered.mean(axis=1, keepdims=True)
        return (ordered @ _royston(ordered.shape[1])) ** 2 / np.vecdot(ordered, ordered)

    return of_fit(
        least_squares(formula, weighted=False),
        finish=finish,
        classical_pvalue=_shapiro_pvalue,
        tested="normality",
        alternative="less",
        null="the errors are normal",
    )


def _shapiro_pvalue(fit: rs.Fit, alternative: str) -> np.ndarray | None:
    from scipy import stats

    if fit.residuals.shape[1] > 5000:  # Royston's approximation ends there.
        return None
    less = stats.shapiro(fit.residuals / np.sqrt(fit.rss)[:, None], axis=1).pvalue
    return from_tails(less, 1 - less, alternative)


_CORRECTIONS = (
    (-2.706056, 4.434685, -2.07119, -0.147981, 0.221157, 0.0),
    (-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0.0),
)


@lru_cache(maxsize=4)
def _royston(n: int) -> np.ndarray:
    """The weights of W: normal scores of unit length, with the ends corrected (Royston, 1992)."""
    from scipy.special import ndtri

    if n < 3:
        return np.full(n, np.nan)
    scores = ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    scores /= np.linalg.norm(scores)
    if count := (n > 3) + (n > 5):
        ends = scores[::-1][:count] + [np.polyval(c, n**-0.5) for c in _CORRECTIONS[:count]]
        middle = scores[count:-count] * np.sqrt(1 - 2 * ends @ ends)
        return np.concatenate([-ends, middle / np.linalg.norm(scores[count:-count]), ends[::-1]])
    return scores
