"""Least squares, and the way to make a statistic of its fit."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import t_pvalue
from ..common.inputs import check_column
from .designs import Terms, of_response, reported, residual_picture


def coefficient_pvalues(fit: rs.Fit, alternative: str) -> np.ndarray:
    t = fit.coefficients / fit.classical_errors
    return t_pvalue(t, (fit.n - fit.rank)[:, None], alternative)


@rs.model
def ols(formula: str, *, weights: Hashable = None, terms: Terms = None) -> Any:
    """Linear regression by least squares.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + C(g)"``. The effects after a bar, as in ``"y ~ x | firm + year"``, are
        absorbed and not reported. Several responses, as in ``". ~ g + age"``, are each fitted on
        their own.
    weights
        A column of observation weights, proportional to the inverse of each row's variance.
    terms
        The terms or coefficients to report and test. By default, all are.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4], "y": [3, 5, 6, 10]})
    >>> rs.bootstrap(data, ols("y ~ x"), seed=1).estimate.round(6).to_dict()
    {'Intercept': 0.5, 'x': 2.2}
    """
    parsed = rs.Formula(formula, absorbs=True)
    check_column("weights", weights)
    return (_of_several if len(parsed.responses) > 1 else _of_one)(parsed, weights, terms)


def _of_several(parsed: rs.Formula, weights: Hashable, terms: Terms) -> rs.Multivariate:
    """The values are named "response: coefficient", or by the response if `terms` leaves one."""
    model = _of_one(parsed, weights, terms, several=True)

    def prepare(data: Any) -> dict[str, Any]:
        prepared = model.prepared(data)
        own, names = prepared.names or (), parsed.responses
        if len(own) > 1 or terms is None:
            names = tuple(f"{response}: {name}" for response in names for name in own)
        return {"model": prepared, "names": names}

    return rs.Multivariate(
        model=model,
        columns=model.columns,
        categorical=model.categorical,
        responses=parsed.response_columns,
        features=parsed.response,
        prepare=prepare,
    )


def _of_one(
    parsed: rs.Formula, weights: Hashable, terms: Terms, *, several: bool = False
) -> rs.Linear:
    def prepare(data: Any) -> dict[str, Any]:
        design = parsed.design(data)
        picture = residual_picture(design, parsed, weights)
        return {"features": design, "picture": picture} | reported(
            design.names, terms, design.terms
        )

    form = partial(rs.Projected, levels=parsed.levels) if parsed.absorbed else rs.Linear
    return form(
        **of_response(parsed, weights, several=several),
        prepare=prepare,
        learns=parsed.learns,
        weights=weights,
        classical_pvalue=coefficient_pvalues,
    )


def least_squares(model: str | rs.Linear, *, weighted: bool = True) -> rs.Linear:
    """The model that a formula stands for, or the model itself if it is fitted by least squares."""
    if isinstance(model, str):
        of_response(rs.Formula(model, absorbs=True))  # It refuses several responses.
        return ols(model)  # type: ignore[no-any-return]
    if not isinstance(model, rs.Linear) or model.finish or getattr(model, "instruments", None):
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
    if not model.predicts:
        raise rs.InputError(
            "This statistic needs every column of the design, so it takes no absorbed effects. "
            "Make a term of each effect, as in 'y ~ x + C(g)'."
        )
    return np.asarray(model.features(data), float).reshape(len(data), -1)
