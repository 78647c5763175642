"""How well a regression fits, and tests of its terms.

Each takes a formula, or a least-squares model such as `polynomial`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import f_pvalue
from .least_squares import coefficient_pvalues, design_of, least_squares, of_fit

_NO_SLOPES = "all coefficients but the intercept are 0, and the errors are exchangeable"


def _overall_f(fit: rs.Fit) -> np.ndarray:
    slopes = np.where(fit.rank > fit.intercept, fit.rank - fit.intercept, np.nan)
    return fit.ess / slopes / (fit.rss / (fit.n - fit.rank))


def _overall_pvalue(fit: rs.Fit, alternative: str) -> np.ndarray:
    return f_pvalue(_overall_f(fit), fit.rank - fit.intercept, fit.n - fit.rank, alternative)


def _of_all_slopes(formula: str | rs.Linear, **fields: Any) -> rs.Linear:
    return of_fit(
        least_squares(formula),
        **fields,
        classical_pvalue=_overall_pvalue,
        alternative="greater",
        null=_NO_SLOPES,
    )


@rs.statistic
def r_squared(formula: str | rs.Linear, *, adjusted: bool = False) -> rs.Linear:
    """The share of the response's variance that a regression explains.

    Without an intercept it is the share of the sum of squares about 0, as in statsmodels. With
    absorbed effects it is the share of what they leave, the within R².

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> round(rs.evaluate(pd.DataFrame({"x": [1, 2, 3], "y": [1, 3, 2]}), r_squared("y ~ x")), 6)
    0.25
    """

    def finish(fit: rs.Fit) -> np.ndarray:
        share = fit.ess / (fit.ess + fit.rss)
        return 1 - (1 - share) * (fit.n - fit.intercept) / (fit.n - fit.rank) if adjusted else share

    return _of_all_slopes(formula, finish=finish)


@rs.statistic
def f_stat(formula: str | rs.Linear, *, reduced: str | rs.Linear | None = None) -> rs.Linear:
    """The F statistic of all slopes, or of what the model adds to a `reduced` one.

    Parameters
    ----------
    reduced
        A formula or model of the same response whose every fit `formula` can reproduce, as
        ``"y ~ x + z"`` and ``"y ~ bs(x, df=5)"`` can those of ``"y ~ x"``.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [1, 4, 8, 17, 25]})
    >>> round(rs.evaluate(data, f_stat("y ~ x + I(x**2)", reduced="y ~ x")), 3)
    17.578
    """
    if reduced is None:
        return _of_all_slopes(formula, finish=_overall_f, grows=True)
    full, small = least_squares(formula), least_squares(reduced)
    same = full.response_name == small.response_name and small.weights in (None, full.weights)
    used, reused = set(full.columns or ()), set(small.columns or ())
    if not same or not (reused <= used or rs.Formula.DOT in used | reused):
        raise rs.InputError(
            f"reduced={small.name} must have the same response and weights as {full.name}, and use "
            "no other columns."
        )

    def learn(model: rs.Linear, data: Any) -> dict[str, Any]:
        if not np.array_equal(_absorbed(model, data), _absorbed(small, data)):
            raise rs.InputError(f"reduced={small.name} must absorb the effects of {full.name}.")
        report = _added(_within(model, data), _within(small.prepared(data), data))
        return {"report": report, "tested": range(len(report))}

    return of_fit(
        full,
        learn,
        learns=any(model.prepare is not None and model.learns for model in (full, small)),
        finish=_wald_f,
        grows=True,
        classical_pvalue=lambda fit, side: f_pvalue(
            _wald_f(fit), fit.coefficients.shape[1], fit.n - fit.rank, side
        ),
        alternative="greater",
        null="the added terms' coefficients are all 0, and the errors are exchangeable",
    )


def _added(full: np.ndarray, reduced: np.ndarray) -> np.ndarray:
    """Uncorrelated combinations of the coefficients of `full` that are 0 in the reduced model."""
    outer, inner = rs.linalg.orthonormal(full), rs.linalg.orthonormal(reduced)
    overlap = outer.T @ inner
    outside = np.linalg.norm(inner - outer @ overlap, axis=0)
    if (outside > 1e-6).any() or len(overlap) == inner.shape[1]:
        raise rs.InputError(
            "The reduced model must be nested in the full one, and smaller. Leave some of the "
            "full model's terms out of it, and add none."
        )
    beyond = outer @ np.linalg.svd(overlap)[0][:, inner.shape[1] :]
    # Columns are centred to keep their digits, if both models span the constant that this takes.
    spanned = np.abs(beyond.sum(axis=0)).max() < 1e-12 * len(full) ** 0.5
    columns = full - full[0] * spanned
    report = beyond.T @ columns
    # Exact zeros keep the test defined in a resample that lacks a level of a shared term.
    report[:, np.abs(report).max(axis=0) < 1e-12 * np.linalg.norm(columns, axis=0)] = 0
    return report / len(full) ** 0.5


def _within(model: rs.Linear, data: Any) -> np.ndarray:
    """The design of a prepared model, without any absorbed effects."""
    if not isinstance(model, rs.Projected) or model.levels is None or model.features is None:
        return design_of(model, data)
    return rs.linalg.Effects.of(model.levels(data)).demean(model.features(data))


def _absorbed(model: rs.Linear, data: Any) -> Any:
    return model.levels(data) if isinstance(model, rs.Projected) and model.levels else None


def _wald_f(fit: rs.Fit) -> np.ndarray:
    tested = fit.coefficients
    weighed = np.linalg.solve(fit.unscaled_covariance, tested[..., None])[..., 0]
    return np.vecdot(tested, weighed) / tested.shape[1] / (fit.rss / (fit.n - fit.rank))


@rs.statistic
def coefficient_t(formula: str | rs.Linear, *, robust: bool = False) -> rs.Linear:
    """Each coefficient over its standard error: the classical one, or with `robust`, HC3.

    Tests use the robust t either way, since the classical one is wrong under unequal variances.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [1, 2, 3], "y": [1, 3, 2]})
    >>> round(float(rs.evaluate(data, coefficient_t("y ~ x"))["x"]), 4)
    0.5774
    """
    model = least_squares(formula)
    return of_fit(
        model,
        lambda prepared, data: {"names": prepared.names, "permuted": prepared},
        finish=lambda fit: (
            fit.coefficients / (fit.robust_errors if robust else fit.classical_errors)
        ),
        grows=True,
        classical_pvalue=coefficient_pvalues,
    )


def _criterion(
    formula: str | rs.Linear, penalty: Callable[[np.ndarray], Any], unit: float = 1
) -> rs.Linear:
    """-2 log-likelihood under normal errors, plus `penalty(n)` for each independent column."""

    def finish(fit: rs.Fit) -> np.ndarray:
        deviance = fit.n * (np.log(2 * np.pi * fit.rss / fit.n) + 1)
        return unit * (deviance + penalty(fit.n) * fit.rank)

    model = least_squares(formula, weighted=False)
    return of_fit(model, finish=finish, grows=True, alternative="less", null=_NO_SLOPES)


@rs.statistic
def aic(formula: str | rs.Linear) -> rs.Linear:
    """Akaike's information criterion, -2 log L + 2 rank, as in statsmodels. R's is 2 higher.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> round(rs.evaluate(pd.DataFrame({"x": [1, 2, 3], "y": [1, 3, 2]}), aic("y ~ x")), 4)
    10.4342
    """
    return _criterion(formula, lambda n: 2)


@rs.statistic
def bic(formula: str | rs.Linear) -> rs.Linear:
    """The Bayesian information criterion, -2 log L + rank log n, as in statsmodels.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> round(rs.evaluate(pd.DataFrame({"x": [1, 2, 3], "y": [1, 3, 2]}), bic("y ~ x")), 4)
    8.6314
    """
    return _criterion(formula, np.log)


@rs.statistic
def mdl(formula: str | rs.Linear) -> rs.Linear:
    """The two-part description length in nats, -log L + (rank / 2) log n (Rissanen, 1978).

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> round(rs.evaluate(pd.DataFrame({"x": [1, 2, 3], "y": [1, 3, 2]}), mdl("y ~ x")), 4)
    4.3157
    """
    return _criterion(formula, np.log, 0.5)
