"""The forms that a model can take. Used as a statistic, a model gives its coefficients."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .forms import Data, Form


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictive(Form):
    """What `Linear` and `Model` share.

    Attributes
    ----------
    target
        The column that is predicted. A `Model` whose target is None takes data as (X, y).
    response
        `response(data)` gives the n values to predict, row by row. By default, `target` as it is.
    response_name
        What `response` computes, such as "np.log(y)". Models with different ones are not compared.
    predictors
        The columns that predictions are made from, where they are known.
    complexity
        Orders models from simple to complex. A `Linear` model's is its rank.
    """

    target: Hashable
    response: Callable[[Data], Any] | None = None
    response_name: str | None = None
    predictors: Sequence[Hashable] | None = None
    complexity: float | None = None
    null_value: float | Callable[..., Any] | None = 0.0

    needs_finish = False
    predicts = True
    classifier = False

    def observed(self, data: Data) -> Any:
        """The values to predict."""
        return data[self.target] if self.response is None else self.response(data)

    def can_predict(self, features: np.ndarray, data: Callable[[], Data]) -> np.ndarray:
        """Return which rows have all their `features`, or lack some only for a gap that is allowed.

        Other rows have a level that the fit has not seen. `data()` gives the rows' table.
        """
        known = np.isfinite(features).all(axis=1)
        if isinstance(self, Model) and self.allows_missing and not known.all():
            known |= data()[list(self.allows_missing)].isna().any(axis=1).to_numpy()
        return known


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Linear(Predictive):
    """A least-squares fit of the response on the design `features`, or a function of that fit.

    `finish(fit)` gets a `Fit` of B resamples and returns B values, B × k or a dict. Without it, the
    values are the coefficients, with robust standard errors, and the form can be cross-validated.
    The engine supplies Freedman-Lane tests and the residual and wild schemes.

    Attributes
    ----------
    weights
        The column of observation weights.
    report
        A k × p matrix that turns the design's coefficients into those reported. It lets the design
        be well conditioned (orthogonal polynomials) where the coefficients are not (raw powers).
    tested
        What the null hypothesis of `finish` sets to zero: the `"slopes"`, the reported coefficients
        at the given positions, or nothing, in a test of the `"residuals"`. A test of their
        `"normality"` refits to new normal errors.
    """

    weights: Hashable | None = None
    report: Any = None
    tested: Literal["slopes", "residuals", "normality"] | Sequence[int] = "slopes"

    def unusable_fields(self) -> dict[str, str]:
        pooled = "it makes one fit to all rows. Put the groups in its design"
        nulls = "the engine imposes a regression's null hypothesis itself. Use `tested`"
        unusable = dict.fromkeys(("by", "n_groups"), pooled)
        unusable |= dict.fromkeys(("impose_null", "imposed"), nulls)
        if self.finish is None:
            own = "its coefficients have the engine's own. Give it a `finish` too"
            unusable |= dict.fromkeys(("standard_error", "tested"), own)
        return unusable


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Projected(Linear):
    """Least squares with effects projected out of the design, or the design onto instruments.

    It is resampled and tested as any `Linear` form is, but makes no predictions.

    Attributes
    ----------
    levels
        `levels(data)` gives n × f labels: each row's level of each factor whose effects are
        absorbed. They take the intercept's place in `features`.
    instruments
        `instruments(data)` gives the n × m instruments of two-stage least squares, which include
        the exogenous columns of `features`.
    """

    levels: Callable[[Data], Any] | None = None
    instruments: Callable[[Data], Any] | None = None

    predicts = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Multivariate(Form):
    """Least-squares fits of several responses, which are the `features`, on one design.

    Its values are each response's coefficients in turn. In a permutation test, the residuals of all
    the responses move together.

    Attributes
    ----------
    model
        The prepared `Linear` form that gives the design, and that would fit any one response.
    """

    model: Linear
    null_value: float | Callable[..., Any] | None = 0.0

    needs_finish = False

    def unusable_fields(self) -> dict[str, str]:
        own = "its values and their errors are those of its `model`"
        return dict.fromkeys(("finish", "standard_error", "classical_pvalue", "by"), own)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(Predictive):
    """Any model, as a pair of functions.

    Attributes
    ----------
    fit
        `fit(train)` returns the fitted model, or `None` if the fit failed. With `features` it is
        `fit(X, y)`. A parameter `seed` gets an int that follows from the run's seed, and one named
        `groups` gets the training rows' cluster labels, or `None`. One named `weights` gets their
        sampling weights or `None`, and a model without it refuses `weights=`.
    without
        A faster way to the same fits, for a model with `features` whose fits can share work.
        `without(X, y)` gets all rows, read-only. It returns a function that takes the positions of
        some rows, and returns what `fit` would on the others. `predict` then gets all of `X`.
    predict
        `predict(fitted, test)` returns a prediction for each row, or NaN where there is none.
        With `features`, `test` is the held-out rows of that array.
    probabilities
        For a classifier: called like `predict`, it returns a dict or DataFrame that maps each class
        to the rows' probabilities, or `None` if this fit has none.
    decision
        Like `probabilities`, but any scores that rise with a class's probability, such as those of
        a `decision_function`. They serve metrics of ranks, such as AUC.
    allows_missing
        The columns whose missing values the model can take. Unless `nan_policy` is `"omit"`, rows
        with gaps there are kept, and `features` may hold NaN.
    as_estimator
        Called like `predict`, it returns the fitted scikit-learn estimator and the rows' X, for a
        scorer that is a function of (estimator, X, y).
    classifier
        Whether the response is a class. Folds are then stratified by it.
    coefficients
        `coefficients(fitted)` gives the model's values as a statistic. By default, `fitted` itself.
    statistic
        A faster form of the same values, used in place of `fit` wherever the model is a statistic.
        If there is no `fit`, its values are the fitted model that `predict` gets. A `Sums` or
        `Moments` is then cross-validated from sums, on data of any size.
    penalty
        For ridge regression: a number for each column of `features`. It promises that the fit is
        least squares with each squared coefficient penalised by its number, and that `predict`
        multiplies out. The model is then cross-validated as a `Linear` one is.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> constant = rs.Model(
    ...     target="y",
    ...     fit=lambda train: train["y"].mean(),
    ...     predict=lambda fitted, test: [fitted] * len(test),
    ... )
    >>> rs.cross_validate(pd.DataFrame({"y": [0, 1, 2]}), constant, cv="loo").score
    1.5
    """

    fit: Callable[..., Any] | None = None
    without: Callable[[Any, Any], Callable[[Any], Any]] | None = None
    predict: Callable[[Any, Data], Any] | None = None
    probabilities: Callable[[Any, Data], Any] | None = None
    decision: Callable[[Any, Data], Any] | None = None
    as_estimator: Callable[[Any, Data], tuple[Any, Any]] | None = None
    classifier: bool = False
    allows_missing: Sequence[Hashable] = ()
    coefficients: Callable[[Any], Any] | None = None
    statistic: Form | None = None
    penalty: Sequence[float] | None = None

    def unusable_fields(self) -> dict[str, str]:
        unusable = {"finish": "its values come from `fit` and `coefficients`, or from `statistic`"}
        if self.features is None:
            unusable |= dict.fromkeys(("without", "penalty"), "that needs `features`")
        if self.statistic is not None:
            inner = "that belongs to the form in `statistic`, which gives its values"
            unusable |= dict.fromkeys(("standard_error", "classical_pvalue"), inner)
        return unusable

    @staticmethod
    def missing_allowed_by(forms: Sequence[Form]) -> tuple[Hashable, ...]:
        """Return the columns whose missing values are allowed by each of `forms` that uses them."""
        allowed = [dict.fromkeys(f.allows_missing if isinstance(f, Model) else ()) for f in forms]
        columns = {column: None for each in allowed for column in each}
        for form, own in zip(forms, allowed):
            for column in list(columns) if form.columns is None else form.columns:
                if column not in own:
                    columns.pop(column, None)
        return tuple(columns)
