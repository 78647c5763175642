"""Fitting one model to any rows, and predicting any others from that fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..arrays import read_only, taken
from ..caching import cached_property
from ..contract.models import Linear, Model, Predictive
from ..data.columns import Column, Labels
from ..data.dataset import Dataset
from ..data.matrices import take_rows
from ..data.table import Draw, Table
from ..errors import InputError
from ..estimators.lower import lower
from ..estimators.nested import LeastSquaresFits
from ..estimators.reducer import read_features
from ..estimators.training import shown_to
from ..linalg.qr import estimable
from ..signatures import call_with, parameters
from .response import Output, Response, raw_response

SomeModel = TypeVar("SomeModel", bound=Predictive)


def is_least_squares(model: Linear | Model) -> bool:
    """Return whether the prepared model is fitted by least squares, with or without a penalty."""
    return isinstance(model, Linear) or model.penalty is not None


def prepared(model: SomeModel, table: Table) -> SomeModel:
    if model.prepare is None:
        return model
    table = shown_to(model, table)
    return model.prepared(table.view(), table.measured)


class Trained(NamedTuple):
    """One fit of a model.

    Attributes
    ----------
    model
        The model as it was prepared for this fit.
    fitted
        What its `predict` takes, or None if the fit failed.
    predicts_all
        Whether the fit came from the model's `without`, whose `predict` is given all the rows.
    """

    model: Model
    fitted: Any
    complexity: float | None = None
    predicts_all: bool = False


@dataclass(frozen=True, eq=False)
class Learner:
    """A model and the rows that it may be fitted to. If it can be, it is prepared only once.

    Attributes
    ----------
    x
        The X of data that were passed as (X, y). The table then holds only y.
    """

    model: Linear | Model
    table: Table
    clusters: np.ndarray | None = None
    x: Any = None

    @classmethod
    def of(
        cls, model: Linear | Model, table: Table, clusters: Labels | None = None, x: Any = None
    ) -> Learner:
        table = shown_to(model, table)
        model = model if model.needs_all_rows else prepared(model, table)
        return cls(model, table, None if clusters is None else clusters.codes, x)

    def fit(self, train: np.ndarray, seed: int) -> Trained:
        """Fit the model to the rows at the positions `train`."""
        model = self.model
        if model.needs_all_rows or is_least_squares(model):
            table = self.table.take(train)
            model = prepared(model, table)
        if is_least_squares(model):
            return _least_squares(model, table)
        assert isinstance(model, Model)
        return Trained(model, self.fitted(model, train, seed), model.complexity)

    @property
    def shares_work(self) -> bool:
        """Whether `fit_from_all_rows` applies."""
        shares = getattr(self.model, "without", None) is not None
        return shares and not self.model.needs_all_rows and self.table.weights is None

    def fit_from_all_rows(self, train: np.ndarray) -> Trained | None:
        """Fit the model from the work that all fits share, unless `train` has some row twice."""
        assert isinstance(self.model, Model)
        left_out = np.ones(len(self.table), bool)
        left_out[train] = False
        if len(others := np.flatnonzero(left_out)) + len(train) != len(left_out):
            return None
        return Trained(self.model, self._without(others), self.model.complexity, True)

    def predict(
        self, trained: Trained, rows: np.ndarray, responses: Sequence[Response]
    ) -> list[np.ndarray]:
        """Return the predictions of those rows for each response, with NaN where there is none."""
        model = trained.model
        if trained.fitted is None or not len(rows):
            return [response.blank(len(rows)) for response in responses]
        if trained.predicts_all:
            output = Output(model, trained.fitted, self._matrix, len(self.table))
            return [response.predicted(output).take(rows, axis=0) for response in responses]
        test = self._inputs(model, rows)
        if self.model.needs_all_rows and model.features is not None:
            known = model.can_predict(test, lambda: self.table.take(rows).view())
            if not known.all():
                found = [response.blank(len(rows)) for response in responses]
                for each, values in zip(found, self.predict(trained, rows[known], responses)):
                    each[known] = values
                return found
        output = Output(model, trained.fitted, test, len(rows), partial(self._truth, rows))
        return [response.predicted(output) for response in responses]

    @cached_property
    def _without(self) -> Callable[[np.ndarray], Any]:
        assert isinstance(self.model, Model) and self.model.without is not None
        return self.model.without(self._matrix, np.array(self._raw_response))

    def _truth(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return np.asarray(self._raw_response[rows]), taken(self.table.weights, rows)

    def fitted(self, model: Model, train: np.ndarray, seed: int) -> Any:
        """Return what the prepared model's own `fit`, or else its statistic, makes of the rows."""
        if model.fit is None:
            return lower(model, Dataset(self.table.take(train))).estimate
        given = [self._inputs(model, train)]
        if model.features is not None or self.x is not None:
            given.append(np.asarray(self._raw_response[train]))
        wanted, weights = parameters(model.fit), taken(self.table.weights, train)
        groups = self._groups(train) if "groups" in wanted else None
        if weights is not None and "weights" not in wanted:
            raise InputError(
                f"{model.name} cannot take weights=, since its fit has no parameter of that name. "
                "Least squares, generalized linear models and most estimators can."
            )
        return call_with(model.fit, *given, seed=seed, groups=groups, rows=train, weights=weights)

    def _groups(self, train: np.ndarray) -> np.ndarray | None:
        """In a bootstrap resample, copies of one row must stay together just as clusters do."""
        if self.clusters is not None:
            return self.clusters[train]
        return train if np.bincount(train).max() > 1 else None

    def _inputs(self, model: Predictive, rows: np.ndarray) -> Any:
        """Return what the model's functions are given of those rows.

        Features that were learned from the training rows may be NaN for a level that those lack.
        """
        if self.x is not None:
            return take_rows(self.x, rows)
        if model.features is None and not is_least_squares(self.model):
            return self.table.take(rows).copy()
        if model.features is None or not self.model.needs_all_rows:
            return take_rows(self._matrix, rows)
        features = self.table.take(rows).apply(model.features)
        return np.require(features, float, "W").reshape(len(rows), -1)

    @cached_property
    def _matrix(self) -> np.ndarray:
        """The features of all rows. They are read-only, since all folds share them."""
        return read_only(read_features(self.model, self.table))

    @cached_property
    def _raw_response(self) -> Column:
        return raw_response(self.model, self.table)


def _least_squares(model: Linear | Model, table: Table) -> Trained:
    """Fit least squares to all of `table`, and return a model that predicts like any other."""
    estimator = LeastSquaresFits(model, Dataset(table), {})
    outputs = estimator.evaluate(Draw())[None]
    [solved], [complexity] = estimator.solutions(outputs), estimator.complexities(outputs)
    basis, null = estimator.basis, solved.nulls.T

    def predict(solution: np.ndarray, features: np.ndarray) -> np.ndarray:
        x = basis.design(features)
        values = x @ solution + basis.coordinates.level
        return np.where(estimable(x, null), values, np.nan) if null.any() else values

    fitted = Model(name=model.name, target=model.target, features=model.features, predict=predict)
    return Trained(fitted, solved.coefficients[0], complexity)
