"""Checks that a plugin keeps the contract, for its own test suite.

Each raises `AssertionError` with the promise that is broken. A few dozen rows are enough.
"""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .contract.forms import Form, Rows
from .contract.models import Linear, Model, Predictive
from .data.dataset import Dataset
from .data.table import Draw, Table
from .estimators.base import Estimator
from .estimators.lower import lower
from .methods.bootstrap import bootstrap
from .methods.call import form_of
from .methods.dots import without_dots
from .methods.evaluate import bound
from .methods.permutation import permutation_test
from .methods.validation import cross_validate
from .scheduler.shipping import dumps
from .signatures import call_with

__all__ = ["check_model", "check_statistic"]

RESAMPLES = 8


def check_statistic(statistic: Any, data: Any, *, paired: bool | None = None) -> None:
    """Assert that `statistic` keeps the contract on `data`. They are as in `bootstrap`.

    Examples
    --------
    >>> import resample_engine as rs
    >>> centred = rs.Sums(features=lambda x: x - x.mean(), finish=lambda sums, n: sums / n[:, None])
    >>> check_statistic(centred, [1, 2, 4, 8, 16])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: Sums has features that depend on other rows...
    """
    form = without_dots(form_of(statistic, data), data)
    with _fails(form, "cannot be computed on the data"):
        dataset = bound(data, form, paired).dataset
        before = copy.deepcopy(dataset.table.columns)
        estimator = lower(form, dataset)
        values = estimator.estimate
    _require(not np.isnan(values).any(), form, "is undefined (NaN) on the data")
    again = lower(form, dataset).estimate
    untouched = all(
        pd.Series(v).equals(pd.Series(dataset.table.columns[k])) for k, v in before.items()
    )
    _require(untouched, form, "changes the data that it is given")
    _agree(again, values, form, "is not repeatable; take any randomness from a `seed` parameter")
    _agree(lower(_sent(form), dataset).estimate, values, form, "changes when it is pickled")
    _sent(estimator.form)
    _check_row_by_row(estimator.form, dataset.table)
    _check_learning(form, dataset, values)
    _check_weights(estimator)
    _check_replicates(form, estimator, partial(bootstrap, data, paired=paired))
    _check_inference(estimator)
    _check_faster_forms(form, estimator, data)


def check_model(model: Any, data: Any) -> None:
    """Assert that `model` keeps the contract in cross-validation on the table `data`.

    A model that also has coefficients should pass `check_statistic` too.

    Examples
    --------
    >>> import pandas as pd, resample_plugins as rp
    >>> table = pd.DataFrame({"x": range(12), "y": [i * i % 7 for i in range(12)]})
    >>> check_model(rp.ols("y ~ x"), table)
    """
    form = without_dots(form_of(model, data), data)
    _require(isinstance(form, Predictive), form, "is not an rs.Model or rs.Linear")
    assert isinstance(form, Predictive)
    frame = pd.DataFrame(data).reset_index(drop=True)
    folds = np.random.default_rng(0).permutation(len(frame)) % 4
    held, classifier = folds == 0, getattr(form, "classifier", False)

    def predict(candidate: Form, table: pd.DataFrame = frame) -> np.ndarray:
        metric = "accuracy" if classifier else "mse"
        result = cross_validate(table, candidate, cv=folds, metric=metric, seed=0, workers=1)
        return np.asarray(result.predictions).reshape(len(table))

    with _fails(form, "cannot be cross-validated on the data"):
        predictions = predict(form)
        dataset = bound(frame, form, None).dataset
        ready = form.prepared(dataset.table.view())
    _require(not pd.isna(predictions).all(), form, "makes no predictions")
    _agree(predict(form), predictions, form, "is not repeatable; take a `seed` parameter in fit")
    _agree(predict(_sent(form)), predictions, form, "changes when it is pickled")
    _check_row_by_row(_sent(ready), dataset.table)

    shuffled = frame.copy()
    shuffled.loc[held, form.target] = np.roll(frame.loc[held, form.target].to_numpy(), 1)
    leak = "uses the held-out response in its predictions"
    _agree(predict(form, shuffled)[held], predictions[held], form, leak)
    if form.prepare is not None and not form.learns:
        learns = "says learns=False, but its predictions depend on the rows that prepare sees"
        _agree(predict(replace(form, learns=True)), predictions, form, learns, partly=True)
    if isinstance(ready, Model) and ready.fit is not None:
        _check_fit(ready, dataset.table, held)
    if isinstance(ready, Model) and (ready.without or ready.penalty is not None):
        plain = predict(replace(ready, without=None, penalty=None))
        _agree(predict(ready), plain, form, "has a `without` or `penalty` that changes its fits")


def _check_row_by_row(form: Form, table: Table) -> None:
    """Make the features and the response from each random half of the rows."""
    order = np.random.default_rng(0).permutation(len(table))
    for field, what in (
        ("features", "features that depend"),
        ("response", "a response that depends"),
    ):
        if (function := getattr(form, field, None)) is None:
            continue
        problem = f"has {what} on other rows; learn centres, ranks and levels in prepare"
        with _fails(form, problem):
            halves = [function(table.take(rows).view()) for rows in np.array_split(order, 2)]
            _agree(np.concatenate(halves), np.asarray(function(table.view()))[order], form, problem)


def _check_learning(form: Form, dataset: Dataset, values: np.ndarray) -> None:
    """Prepare on all rows with a few repeated, and on all but each number's extremes."""
    if form.prepare is None or form.learns:
        return
    table, rows = dataset.table, np.arange(dataset.n)
    floats = [np.asarray(v) for v in table.columns.values() if v.dtype.kind == "f"]
    ends = [
        end(v) for v in floats if len(np.unique(v)) > len(v) / 2 for end in (np.argmin, np.argmax)
    ]
    problem = "says learns=False, but its values depend on the rows that prepare sees"
    for seen in np.append(rows, rows[: len(rows) // 3].repeat(3)), np.delete(rows, ends[:4]):
        with _fails(form, problem):
            other = lower(form.prepared(table.take(seen).view(), table.measured), dataset)
            _agree(other.estimate, values, form, problem)


def _check_weights(estimator: Estimator) -> None:
    if not estimator.takes_weights:
        return
    dataset, form = estimator.dataset, estimator.form
    counts = np.random.default_rng(0).choice([0, 1, 1, 2, 3], dataset.n)
    repeated = replace(dataset, table=dataset.table.take(np.arange(dataset.n).repeat(counts)))
    problem = "does not treat a whole weight as that many repeats of the row"
    with _fails(form, problem):
        weighted = estimator.evaluate(Draw(weights=counts.astype(float)))
        if not np.isnan(weighted).any():  # A small group or a rare level may have been left out.
            _agree(weighted, estimator.on(repeated).estimate, form, problem)


def _check_replicates(form: Form, estimator: Estimator, run: Callable[..., Any]) -> None:
    with _fails(form, "cannot be bootstrapped"):
        result = run(form, n_resamples=RESAMPLES, seed=0, workers=1)
    if isinstance(estimator.form, Rows | Model):
        return  # These only ever see one resample, and may use its seed.
    problem = "gives other values in a batch than on one resample; compute along the last axis"
    table, paired = estimator.dataset.table, estimator.dataset.request.together
    ready = form.prepared(table.view(), table.measured)
    for i, values in enumerate(result.distribution):
        if not np.isnan(values).any():
            with _fails(form, problem):
                alone = bound(result.resample(i), ready, paired).estimate
            _agree(np.ravel(values), alone, form, problem)


def _check_inference(estimator: Estimator) -> None:
    form = estimator.form
    if estimator.has_standard_errors:
        with _fails(form, "has no standard error for each value"):
            errors = estimator.standard_error()
        _require(not (errors < 0).any(), form, "has a negative standard error")
    for alternative in "two-sided", "less", "greater":
        with _fails(form, f"has no classical p-value for each value, {alternative}"):
            p = estimator.classical_pvalue(alternative)
        in_range = p is None or not ((p < 0) | (p > 1 + 1e-12)).any()
        _require(in_range, form, "has a classical p-value outside 0 to 1")


def _check_faster_forms(form: Form, estimator: Estimator, data: Any) -> None:
    """The forms that stand in for this one: a model's `statistic`, and `permuted`."""
    dataset = estimator.dataset
    if isinstance(form, Model) and form.fit is not None and form.statistic is not None:
        fitted = lower(replace(form, statistic=None), dataset).estimate
        problem = "has a `statistic` that differs from the coefficients of its fit"
        _agree(estimator.estimate, fitted, form, problem, tolerance=1e-4)
    permuted = estimator.form.permuted
    if permuted is None or isinstance(permuted, Linear) or form.exchangeable is not None:
        return
    problem = "has a `permuted` form whose null distribution is not its value on the resamples"
    with _fails(form, problem):
        test = partial(permutation_test, statistic=form, seed=0, workers=1)
        result = test(data, n_resamples=RESAMPLES)
        for i, values in enumerate(result.null_distribution):
            alone = test(result.resample(i), n_resamples=1).statistic
            _agree(np.ravel(values), np.ravel(alone), form, problem)


def _check_fit(model: Model, table: Table, held: np.ndarray) -> None:
    """Call `fit` and `predict` directly, with arguments that they can be seen to misuse."""
    assert model.fit is not None and model.predict is not None
    fit, predict = model.fit, model.predict

    def given(rows: np.ndarray) -> Any:
        part = table.take(rows)
        return (
            part.copy() if model.features is None else np.array(model.features(part.view()), float)
        )

    train, test = np.flatnonzero(~held), np.flatnonzero(held)
    response = np.asarray(model.observed(table.view())).reshape(-1)[train]
    arguments = [given(train)] if model.features is None else [given(train), response]
    fitted = call_with(fit, *arguments, seed=0, groups=None)
    if fitted is None:
        return
    together = np.ravel(predict(fitted, given(test)))
    problem = "has predictions that depend on the other held-out rows"
    with _fails(model, problem):
        alone = np.concatenate(
            [np.ravel(predict(fitted, given(test[[i]]))) for i in range(len(test))[:8]]
        )
    _agree(alone, together[:8], model, problem, tolerance=1e-5)
    call_with(
        fit, *(argument[: len(train) * 3 // 4] for argument in arguments), seed=1, groups=None
    )
    shared = "shares state between fits; fit must return a new object each time"
    _agree(np.ravel(predict(fitted, given(test))), together, model, shared)
    if model.probabilities and (chances := model.probabilities(fitted, given(test))) is not None:
        shares = pd.DataFrame(chances).dropna().to_numpy()
        valid = (shares >= 0).all() and np.allclose(shares.sum(axis=1), 1)
        _require(valid, model, "has probabilities that are negative or do not add up to 1")


def _sent(form: Any) -> Any:
    with _fails(form, "cannot be pickled, so it cannot reach a worker"):
        return pickle.loads(dumps(form))


def _require(holds: Any, form: Form, problem: str) -> None:
    if not holds:
        raise AssertionError(f"{form.name} {problem}.")


def _agree(
    found: Any, wanted: Any, form: Form, problem: str, tolerance: float = 1e-6, partly: bool = False
) -> None:
    """Require equal values, to rounding. With `partly`, only where both are defined."""
    found, wanted = np.asarray(found), np.asarray(wanted)
    _require(
        found.shape == wanted.shape, form, f"{problem} (shape {found.shape}, not {wanted.shape})"
    )
    missing = pd.isna(found), pd.isna(wanted)
    if wanted.dtype.kind == "f":
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        same = np.isclose(found, wanted, rtol=tolerance, atol=1e-9 * scale or 1e-12)
    else:
        same = found == wanted
    wrong = ~(same | (np.logical_or if partly else np.logical_and)(*missing))
    _require(not wrong.any(), form, f"{problem} ({found[wrong][:3]}, not {wanted[wrong][:3]})")


@contextmanager
def _fails(form: Form, problem: str) -> Iterator[None]:
    """Report a plugin's exception as `problem`."""
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        if "read-only" in str(error):
            problem = "changes the data that it is given"
        raise AssertionError(f"{form.name} {problem}: {type(error).__name__}: {error}") from error
