"""Any estimator in scikit-learn's style, as a model."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

import resample_engine as rs

from ..regression.designs import UNRELATED, of_response
from ..regression.levels import Levels
from . import traits
from .convergence import CONVERGENCE
from .estimator_inputs import Columns, DesignWithGaps
from .estimator_values import values_of, with_another_baseline


@rs.model
def estimator(estimator: Any, formula: str | None = None, *, unconverged: str = "fail") -> rs.Model:
    """A scikit-learn estimator or pipeline, fitted to the formula's predictors.

    An estimator that holds a `ColumnTransformer` or an encoder, or declares categorical features,
    gets the columns as they are, in a DataFrame. Any other gets the formula's design as an array,
    without the intercept. One that holds an imputer or allows NaN gets the missing values too.

    Each fit is of a fresh copy. Every `random_state` in it that is None follows from the run's
    seed, and one that was set is kept. As a statistic it gives its `intercept_` and `coef_`, or
    else its `feature_importances_`; for any other, use `prediction`.

    Parameters
    ----------
    estimator
        An object with `fit(X, y)` and `predict(X)`.
    formula
        Without one, the model is for data that are passed as ``(X, y)``.
    unconverged
        A fit that gives a `ConvergenceWarning` counts as failed. With ``"keep"`` it is used, and
        with ``"warn"`` it is used and the warning is shown.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> data = pd.DataFrame({"x": [0, 1, 10, 11], "y": [1, 2, 5, 6]})
    >>> rs.cross_validate(data, estimator(KNeighborsRegressor(1), "y ~ x"), cv="loo").score
    1.0
    """
    # Some estimators, such as a stack, show their `predict` only once they are fitted.
    predicts = hasattr(estimator, "predict") or hasattr(type(estimator), "predict")
    if isinstance(estimator, type) or not (predicts and hasattr(estimator, "fit")):
        raise rs.InputError(
            f"estimator={estimator!r} must be an object with fit and predict, such as Lasso(), "
            "and the formula comes second."
        )
    rs.check_choice("unconverged", unconverged, ("fail", "keep", "warn"))
    template = _Template.of(estimator, unconverged)
    if formula is None:
        return _on_matrix(template)
    parsed = rs.Formula(formula)
    if not parsed.terms:
        raise rs.InputError(f"The formula {formula!r} gives the estimator no predictors.")
    gaps = traits.takes_missing(template.estimator)

    def prepare(data: Any) -> dict[str, Any]:
        if traits.takes_columns(template.estimator, data[list(parsed.predictor_columns)]):
            return _on_columns(template, parsed, data)
        return _on_design(template, parsed, data, gaps)

    return rs.Model(
        **of_response(parsed, labels=template.classifier),
        **template.methods(),
        prepare=prepare,
        learns=parsed.learns,
        allows_missing=parsed.predictor_columns if gaps else (),
        interval="percentile",
        null=UNRELATED,
    )


def _on_matrix(template: _Template) -> rs.Model:
    """Return the model whose estimator gets the rows of X as they are."""
    pairwise = traits.input_tag(template.estimator, "pairwise")

    def fit(
        x: Any, y: np.ndarray, seed: int, groups: Any, rows: np.ndarray, weights: Any = None
    ) -> _Fit | None:
        if not pairwise:
            return template.fit(x, y, seed, groups, weights)
        fitted = template.fit(_columns_at(x, rows), y, seed, groups, weights)
        return fitted and fitted._replace(columns=rows)

    def refuse(data: Any) -> NoReturn:
        raise rs.InputError("On a table, estimator needs a formula such as 'y ~ x + z'.")

    return rs.Model(**template.methods(), target=None, fit=fit, prepare=refuse)


def _columns_at(x: Any, positions: np.ndarray) -> Any:
    return getattr(x, "iloc", x)[:, positions]


def _on_design(template: _Template, parsed: rs.Formula, data: Any, gaps: bool) -> dict[str, Any]:
    """Return the fields of a model whose estimator gets the formula's design."""
    design: Any = DesignWithGaps.of(parsed, data) if gaps else parsed.design(data)
    first, levels = int(design.intercept), Levels.of(parsed, design, data)
    classes = template.count_classes(parsed, data)

    def coefficients(fit: _Fit) -> dict[str, float] | None:
        if fit.lacks_a_class(classes):
            return None
        lost: list[str] = []
        if levels is not None:
            x = np.hstack([np.ones((len(fit.x), first)), fit.x])
            lost = np.array(design.names)[levels.lost_in_rows(x)].tolist()
        return values_of(fit.estimator, design.names[first:], lost)

    return {
        "features": lambda rows: design(rows)[:, first:],
        "fit": partial(template.fit, finite=not gaps),
        "coefficients": coefficients,
    }


def _on_columns(template: _Template, parsed: rs.Formula, data: Any) -> dict[str, Any]:
    """Return the fields of a model whose estimator gets the columns as they are."""
    columns, text = Columns.of(parsed, data), traits.takes_text(template.estimator)
    if text and len(parsed.terms) > 1:
        raise rs.InputError(
            f"A vectorizer takes one column of text, but {parsed.text!r} has several predictors. "
            "Put it in a ColumnTransformer that names its column."
        )
    classes, first_levels = template.count_classes(parsed, data), {}
    for column in parsed.predictor_columns:
        with suppress(TypeError, ValueError):  # A column without an order has no first level.
            first_levels[column] = np.asarray(data[column].dropna()).min()

    def read(rows: Any) -> Any:
        return columns(rows).iloc[:, 0] if text else columns(rows)

    def fit(train: Any, seed: int, groups: np.ndarray | None, weights: Any = None) -> _Fit | None:
        y = parsed.outcome(train) if template.classifier else parsed.response(train)[:, 0]
        return template.fit(read(train), np.array(y), seed, groups, weights)

    def coefficients(fit: _Fit) -> dict[str, float] | None:
        if fit.lacks_a_class(classes):
            return None
        lost = with_another_baseline(fit.estimator, first_levels)
        return values_of(fit.estimator, list(getattr(fit.x, "columns", ())), lost)

    return template.methods(read) | {"fit": fit, "coefficients": coefficients}


class _Fit(NamedTuple):
    """A fitted estimator, and the X that it was fitted to.

    If X is a precomputed kernel or distance matrix, `columns` are those of the training rows.
    """

    estimator: Any
    x: Any
    columns: np.ndarray | None = None

    def lacks_a_class(self, count: int) -> bool:
        """Return whether it saw fewer classes than the data have, which changes every contrast."""
        return 0 < len(getattr(self.estimator, "classes_", ())) < count


@dataclass(frozen=True, eq=False)
class _Template:
    """An estimator that has learned nothing, of which each fit gets a copy.

    Attributes
    ----------
    unseeded
        Its parts whose `random_state` is None.
    grouped
        Its parts whose `cv` may need the rows' groups, such as a search with a `GroupKFold`.
    validated
        Whether scikit-learn has checked its parameters, and need not do so again in each fit.
    """

    estimator: Any
    classifier: bool
    unconverged: str
    unseeded: list[Any]
    grouped: list[Any]
    validated: bool

    @classmethod
    def of(cls, given: Any, unconverged: str) -> _Template:
        if hasattr(given, "__sklearn_tags__"):
            from sklearn.base import clone, is_classifier

            estimator, classifier = clone(given), is_classifier(given)
        else:
            estimator, classifier = copy.deepcopy(given), hasattr(given, "predict_proba")
        parts = traits.parts(estimator)
        unseeded = [part for part in parts if getattr(part, "random_state", 0) is None]
        grouped = [part for part in parts if traits.splits_by_group(getattr(part, "cv", None))]
        return cls(estimator, classifier, unconverged, unseeded, grouped, _check_parameters(parts))

    def fit(
        self,
        x: Any,
        y: np.ndarray,
        seed: int,
        groups: np.ndarray | None,
        weights: Any = None,
        finite: bool = False,
    ) -> _Fit | None:
        """Fit a copy, or return None if that fails. `finite` says that `x` has been checked."""
        simple = self._is_simple
        options = {} if weights is None else {traits.weights_keyword(self.estimator): weights}
        fresh, unseeded, grouped = self._copies(simple)
        for number, part in enumerate(unseeded):
            part.random_state = (seed + number * 0x9E3779B9) % 2**31
        for part in grouped if groups is not None else ():
            part.cv = _WithGroups(part.cv, groups)
        # In a pipeline, one step could pass NaN to the next, so only a simple estimator is trusted.
        watched: Any = nullcontext([]) if self.unconverged == "warn" else CONVERGENCE.watched()
        try:
            with watched as complaints, self._skipping_checks(finite and simple):
                fresh.fit(x, y, **options)
        except ValueError:
            if self.classifier and (y == y[0]).all():  # Many classifiers need two classes.
                return None
            raise
        return None if complaints and self.unconverged == "fail" else _Fit(fresh, x)

    def methods(self, read: Callable[[Any], Any] | None = None) -> dict[str, Any]:
        """Return the model's fields that predict. `read` makes X from what they are given."""
        fields = {"classifier": self.classifier, "predict": partial(_call, "predict", read)}
        fields["as_estimator"] = partial(_with_input, read)
        if self.classifier:
            fields["decision"] = partial(_by_class, "decision_function", read)
            if hasattr(self.estimator, "predict_proba") or not hasattr(self.estimator, "predict"):
                fields["probabilities"] = partial(_by_class, "predict_proba", read)
        return fields

    def count_classes(self, parsed: rs.Formula, data: Any) -> int:
        import pandas as pd

        return len(pd.unique(parsed.outcome(data))) if self.classifier else 0

    @property
    def _is_simple(self) -> bool:
        """Whether the estimator is one of scikit-learn's own, and has no parts."""
        return traits.is_scikit_learns(self.estimator) and all(
            isinstance(value, str | int | float | None) for value in vars(self.estimator).values()
        )

    def _copies(self, simple: bool) -> tuple[Any, list[Any], list[Any]]:
        """Return a new copy of the estimator, with its own `unseeded` and `grouped` parts."""
        if not simple:
            return copy.deepcopy((self.estimator, self.unseeded, self.grouped))
        fresh = copy.copy(self.estimator)
        return fresh, [fresh] * len(self.unseeded), []

    def _skipping_checks(self, finite: bool) -> AbstractContextManager[Any]:
        if not self.validated:
            return nullcontext()
        from sklearn import config_context

        return config_context(skip_parameter_validation=True, assume_finite=finite or None)


def _check_parameters(parts: list[Any]) -> bool:
    """Have scikit-learn check the parameters of the parts, and return whether it knew any."""
    known = [p for p in parts if all(hasattr(p, a) for a in ("_parameter_constraints", "fit"))]
    try:
        for part in known:
            part._validate_params()
    except ValueError as error:
        raise rs.InputError(str(error)) from error
    return bool(known)


@dataclass(frozen=True, eq=False)
class _WithGroups:
    """A splitter together with the groups of the rows that it will split."""

    splitter: Any
    groups: Any

    def split(self, x: Any, y: Any = None, groups: Any = None) -> Any:
        return self.splitter.split(x, y, self.groups)

    def get_n_splits(self, x: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.splitter.get_n_splits(x, y, self.groups)


def _with_input(read: Callable[[Any], Any] | None, fit: _Fit, test: Any) -> tuple[Any, Any]:
    """Return the fitted estimator, and the X that it takes for the rows `test`."""
    x = test if read is None else read(test)
    return fit.estimator, x if fit.columns is None else _columns_at(x, fit.columns)


def _call(method: str, read: Callable[[Any], Any] | None, fit: _Fit, test: Any) -> Any:
    fitted, x = _with_input(read, fit, test)
    with CONVERGENCE.watched():
        return getattr(fitted, method)(x)


def _by_class(
    method: str, read: Callable[[Any], Any] | None, fit: _Fit, test: Any
) -> dict[Any, np.ndarray] | None:
    """Return the method's values for each class, or None if the fitted estimator has none."""
    if not hasattr(fit.estimator, method):
        return None
    values = np.asarray(_call(method, read, fit, test))
    classes = np.asarray(fit.estimator.classes_).tolist()
    columns = [-values, values] if values.ndim == 1 else values.T
    by_pair = getattr(fit.estimator, "decision_function_shape", None) == "ovo"
    if method == "decision_function" and by_pair and len(classes) > 2:
        return None
    return dict(zip(classes, columns))
