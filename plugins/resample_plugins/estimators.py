"""Any estimator in scikit-learn's style, as a model."""

from __future__ import annotations

import copy
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from .designs import UNRELATED, of_response


@rs.model
def estimator(estimator: Any, formula: str, *, unconverged: str = "fail") -> rs.Model:
    """A scikit-learn estimator or pipeline, fitted to the formula's columns without an intercept.

    Each fit is of a fresh copy. Every `random_state` in it that is None follows from the run's
    seed, and one that was set is kept. As a statistic it gives its `intercept_` and `coef_`, or
    else its `feature_importances_`; for any other, use `prediction`.

    Parameters
    ----------
    estimator
        An object with `fit(X, y)` and `predict(X)`.
    unconverged
        A fit that gives a `ConvergenceWarning` counts as failed, unless this is ``"keep"``.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> data = pd.DataFrame({"x": [0, 1, 10, 11], "y": [1, 2, 5, 6]})
    >>> rs.cross_validate(data, estimator(KNeighborsRegressor(1), "y ~ x"), cv="loo").score
    1.0
    """
    if isinstance(estimator, type) or not all(hasattr(estimator, m) for m in ("fit", "predict")):
        raise rs.InputError(
            f"estimator={estimator!r} must be an object with fit and predict, such as Lasso(), "
            "and the formula comes second."
        )
    strict = rs.check_choice("unconverged", unconverged, ("fail", "keep")) == "fail"
    parsed, (template, classifier) = rs.Formula(formula), _unfitted(estimator)
    copies, fitting = _copier(template), _validated(template)
    if not parsed.terms:
        raise rs.InputError(f"The formula {formula!r} gives the estimator no predictors.")

    def fit(x: np.ndarray, y: np.ndarray, seed: int) -> Any:
        if classifier and (y == y[0]).all():
            return None
        fresh, *parts = copies()
        for number, part in enumerate(parts):
            part.random_state = (seed + number * 0x9E3779B9) % 2**31
        with _CONVERGENCE.watched() as complaints, fitting():
            fresh.fit(x, y)
        return None if strict and complaints else fresh

    def prepare(data: Any) -> dict[str, Any]:
        design = parsed.design(data)
        first = int(design.intercept)
        return {
            "features": lambda rows: design(rows)[:, first:],
            "coefficients": partial(_coefficients, design.names[first:]),
        }

    return rs.Model(
        **of_response(parsed, labels=classifier),
        prepare=prepare,
        learns=parsed.learns,
        fit=fit,
        predict=_predict,
        probabilities=_chances if classifier and hasattr(template, "predict_proba") else None,
        classifier=classifier,
        interval="percentile",
        null=UNRELATED,
    )


def _unfitted(estimator: Any) -> tuple[Any, bool]:
    """A copy without what it has learned, and whether it is a classifier."""
    if not hasattr(estimator, "__sklearn_tags__"):
        return copy.deepcopy(estimator), hasattr(estimator, "predict_proba")
    from sklearn.base import clone, is_classifier

    return clone(estimator), is_classifier(estimator)


def _parts(estimator: Any) -> list[Any]:
    """The estimator and its parameters, which include those nested in it."""
    return [
        estimator,
        *(estimator.get_params().values() if hasattr(estimator, "get_params") else ()),
    ]


def _is_simple(estimator: Any) -> bool:
    """Whether it is one of scikit-learn's own, and has no parts."""
    return type(estimator).__module__.startswith("sklearn.") and all(
        isinstance(value, str | int | float | None) for value in vars(estimator).values()
    )


def _copier(estimator: Any) -> Callable[[], list[Any]]:
    """A function that gives a new copy, followed by its parts that lack a seed."""
    unseeded = [part for part in _parts(estimator) if getattr(part, "random_state", 0) is None]
    if not _is_simple(estimator):
        return partial(copy.deepcopy, [estimator, *unseeded])

    def copies() -> list[Any]:
        fresh = object.__new__(type(estimator))
        vars(fresh).update(vars(estimator))
        return [fresh] * (1 + len(unseeded))

    return copies


def _validated(estimator: Any) -> Callable[[], AbstractContextManager[Any]]:
    """Have scikit-learn check the parameters now. In the context returned, it does not again.

    Nor does it look for NaN, which the engine has done, unless one part could pass it to another.
    """
    checked = [
        part
        for part in _parts(estimator)
        if all(hasattr(part, a) for a in ("_parameter_constraints", "_validate_params"))
    ]
    if not checked:
        return nullcontext
    from sklearn import config_context

    try:
        for part in checked:
            part._validate_params()
    except ValueError as error:
        raise rs.InputError(str(error)) from error
    finite = _is_simple(estimator) or None
    return partial(config_context, skip_parameter_validation=True, assume_finite=finite)


def _predict(fitted: Any, x: np.ndarray) -> Any:
    with _CONVERGENCE.watched():
        return fitted.predict(x)


def _chances(fitted: Any, x: np.ndarray) -> dict[Any, np.ndarray]:
    with _CONVERGENCE.watched():
        return dict(zip(np.asarray(fitted.classes_).tolist(), fitted.predict_proba(x).T))


def _coefficients(names: Sequence[str], fitted: Any) -> dict[str, float]:
    while (inner := getattr(fitted, "best_estimator_", None)) is not None or hasattr(
        fitted, "steps"
    ):
        if inner is None:
            names, inner = _transformed(names, fitted), fitted.steps[-1][1]
        fitted = inner
    if hasattr(fitted, "coef_"):
        slopes = np.array(fitted.coef_, ndmin=2)
        rows = np.empty((len(slopes), 1 + slopes.shape[1]))
        rows[:, 0], rows[:, 1:] = getattr(fitted, "intercept_", 0), slopes
        labels = ["Intercept", *_fitting(names, rows.shape[1] - 1)]
        if len(rows) > 1:
            classes = _fitting(getattr(fitted, "classes_", ()), len(rows))
            labels = [f"{each}: {label}" for each in classes for label in labels]
        return dict(zip(labels, rows.ravel().tolist()))
    if hasattr(fitted, "feature_importances_"):
        importances = fitted.feature_importances_
        return dict(zip(_fitting(names, len(importances)), importances))
    raise rs.InputError(
        f"{type(fitted).__name__} has no coefficients or feature importances. Cross-validate it, "
        "or resample its predictions with rp.prediction(model, at=...)."
    )


def _transformed(names: Sequence[str], pipeline: Any) -> Sequence[str]:
    """The names of the columns that reach a pipeline's last step."""
    for _, step in pipeline.steps[:-1]:
        if hasattr(step, "transform") and hasattr(step, "get_feature_names_out"):
            names = step.get_feature_names_out(_fitting(names, step.n_features_in_))
    return names


def _fitting(names: Sequence[Any], count: int) -> list[str]:
    return [str(name) for name in (names if len(names) == count else range(count))]


class _Convergence:
    """Collects convergence warnings by thread.

    Python's filters are shared by all threads, so they are changed when the first thread comes in
    and restored when the last one leaves.
    """

    def __init__(self) -> None:
        self._lock, self._restore = threading.Lock(), ExitStack()
        self._complaints: dict[int, list[Warning | str]] = {}

    def __reduce__(self) -> str:
        return "_CONVERGENCE"

    @contextmanager
    def watched(self) -> Iterator[list[Warning | str]]:
        thread = threading.get_ident()
        with self._lock:
            if not self._complaints:
                self._divert()
            self._complaints[thread] = []
        try:
            yield self._complaints[thread]
        finally:
            with self._lock:
                del self._complaints[thread]
                if not self._complaints:
                    self._restore.close()

    def _divert(self) -> None:
        self._restore.enter_context(warnings.catch_warnings())
        if exceptions := sys.modules.get("sklearn.exceptions"):
            warnings.simplefilter("always", exceptions.ConvergenceWarning)
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
            complaints = self._complaints.get(threading.get_ident())
            if complaints is None or category.__name__ != "ConvergenceWarning":
                usual(message, category, *where)
            else:
                complaints.append(message)

        warnings.showwarning = show  # type: ignore[assignment]


_CONVERGENCE = _Convergence()
