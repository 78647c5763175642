"""Least squares, and the way to make a statistic of its fit."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import t_pvalue
from ..common.inputs import check_column
from .designs import of_response, residual_picture


def coefficient_pvalues(fit: rs.Fit, alternative: str) -> np.ndarray:
    t = fit.coefficients / fit.classical_errors
    return t_pvalue(t, (fit.n - fit.rank)[:, None], alternative)


@rs.model
def ols(formula: str, *, weights: Hashable = None) -> rs.Linear:
    """Linear regression by least squares.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + C(g)"``.
    weights
        A column of observation weights, proportional to the inverse of each row's variance.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4], "y": [3, 5, 6, 10]})
    >>> rs.bootstrap(data, ols("y ~ x"), seed=1).estimate.round(6).to_dict()
    {'Intercept': 0.5, 'x': 2.2}
    """
    parsed = rs.Formula(formula)
    check_column("weights", weights)

    def prepare(data: Any) -> dict[str, Any]:
        design = parsed.design(data)
        picture = residual_picture(design, parsed, weights)
        return {"features": design, "names": design.names, "picture": picture}

    return rs.Linear(
        **of_response(parsed, weights),
        prepare=prepare,
        learns=parsed.learns,
        weights=weights,
        classical_pvalue=coefficient_pvalues,
    )


def least_squares(model: str | rs.Linear, *, weighted: bool = True) -> rs.Linear:
    """The model that a formula stands for, or the model itself if it is fitted by least squares."""
    if isinstance(model, str):
        return ols(model)
    if not isinstance(model, rs.Linear) or model.finish is not None:
        raise rs.InputError(
            f"{model!r} must be a formula such as 'y ~ x', or a least-squares model: ols, "
            "polynomial, or step with cuts that do not depend on the response."
        )
    if model.weights is not None and not weighted:
        raise rs.InputError(f"This statistic takes no weights. Leave them out of {model.name}.")
    return model


def of_fit(
    model: rs.Linear,
    learn: Callable[[rs.Linear, Any], dict[str, Any]] | None = None,
    **fields: Any,
) -> rs.Linear:
    """A statistic of `model`'s fit. `learn(prepared model, data)` gives any further fields."""
    fields = {"names": None, "classical_pvalue": None} | fields

    def prepare(data: Any) -> dict[str, Any]:
        prepared = model.prepared(data)
        kept = {name: getattr(prepared, name) for name in ("features", "report", "picture")}
        return kept if learn is None else kept | learn(prepared, data)

    return replace(model, **fields, prepare=prepare)


def design_of(model: rs.Linear | rs.Model, data: Any) -> np.ndarray:
    """The design matrix of a prepared model."""
    if model.features is None:
        raise rs.InputError(f"{model.name} must state its design as `features` to be used here.")
    return np.asarray(model.features(data), float).reshape(len(data), -1)
