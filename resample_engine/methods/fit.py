"""One fit of a model, to predict other rows with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from ..contract.checks import check_model
from ..contract.models import Linear, Model
from ..data.reading import read
from ..data.request import Request
from ..estimators.linear import LinearEstimator
from ..estimators.lower import lower
from ..estimators.values import Values
from ..validation.learner import Learner
from .dots import without_dots


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fitted model. Its methods take a DataFrame that has the model's predictors."""

    model: Model
    _fitted: Any

    @property
    def coefficients(self) -> pd.Series:
        """The model's values as a statistic."""
        coefficients = self.model.coefficients
        output = self._fitted if coefficients is None else coefficients(self._fitted)
        values = Values.of(output, self.model, (), batch=False)
        return pd.Series(values.one(output), list(values.names))

    def predict(self, data: pd.DataFrame) -> np.ndarray:
        """Return a prediction for each row, or NaN where there is none."""
        predict: Any = self.model.predict
        frame = self._of_rows(lambda *given: {0: np.ravel(predict(*given))}, data)
        assert frame is not None
        return frame[0].to_numpy()

    def probabilities(self, data: pd.DataFrame) -> pd.DataFrame | None:
        """Return a column for each class, or None if the model gives no probabilities."""
        return self._of_rows(self.model.probabilities, data)

    def decision(self, data: pd.DataFrame) -> pd.DataFrame | None:
        """Return a column of scores for each class, or None if there is no decision function."""
        return self._of_rows(self.model.decision, data)

    def _of_rows(self, function: Callable[..., Any] | None, data: Any) -> pd.DataFrame | None:
        """Rows with a level that the fit has not seen have no features, and get NaN."""
        if function is None:
            return None
        model, shown, known = self.model, data, np.ones(len(data), bool)
        if model.features is not None:
            x = np.asarray(model.features(data), float).reshape(len(data), -1)
            known = model.can_predict(x, lambda: data)
            shown = np.where(known[:, None], x, 0.0)
        if (found := function(self._fitted, shown)) is None:
            return None
        frame = pd.DataFrame({k: np.asarray(v) for k, v in found.items()}, range(len(data)))
        return frame if known.all() else frame[known].reindex(frame.index)


def fit(data: pd.DataFrame, model: Any, *, seed: int = 0, groups: Any = None) -> Fitted | None:
    """Fit a model to all rows of a table. None if the fit fails.

    `seed` and `groups`, a label for each row, go to a model whose `fit` asks for them.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> line = rs.fit(pd.DataFrame({"x": [1, 2, 3], "y": [3, 5, 7]}), rp.ols("y ~ x"))
    >>> line.predict(pd.DataFrame({"x": [10]})).round(9)
    array([21.])
    """
    model = without_dots(model, data)
    columns, gaps = check_model(model).columns, Model.missing_allowed_by([model])
    dataset = read(data, Request(columns=columns, allows_missing=gaps))
    table = dataset.table
    model = model.prepared(table.view())
    if isinstance(model, Linear):
        same = {field: getattr(model, field) for field in ("name", "names", "target", "features")}
        own = Model(**same, predict=LinearEstimator.predict, coefficients=attrgetter("estimate"))
        return Fitted(own, lower(model, dataset))
    learner = Learner(model, table, None if groups is None else np.asarray(groups))
    fitted = learner.fitted(model, np.arange(dataset.n), seed)
    return None if fitted is None else Fitted(model, fitted)
