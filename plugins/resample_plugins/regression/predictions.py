"""A model's predictions at chosen points, as a statistic: a fitted curve and its band."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

import resample_engine as rs

from .designs import classes_of
from .least_squares import design_of, least_squares, of_fit

if TYPE_CHECKING:
    import pandas as pd

GRID = 50
"""The number of points on a curve, by default."""


@rs.statistic
def prediction(model: str | rs.Linear | rs.Model, at: Any = None) -> rs.Linear | rs.Model:
    """A model's predicted mean at chosen points. A bootstrap's intervals are a pointwise band.

    For a classifier it is the probability of the second of two classes, or of each of several.

    Parameters
    ----------
    model
        Any model, or a formula for `ols`.
    at
        A DataFrame, or a dict of values or lists, with every predictor. With one predictor, a list
        will do, and the default is 50 points across its range.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4], "y": [3, 5, 6, 10]})
    >>> rs.bootstrap(data, prediction("y ~ x", at=[0, 5]), seed=1).estimate.round(6).to_dict()
    {'x=0': 0.5, 'x=5': 11.5}
    """
    base = model if isinstance(model, rs.Model) else least_squares(model)
    if not base.predicts:
        raise rs.InputError(
            f"{base.name} makes no predictions, as it has absorbed effects. Make a term of each "
            "effect, as in 'y ~ x + C(g)'."
        )
    given = None if at is None else _points(base, at)
    if given is None and len(base.predictors or ()) != 1:
        raise rs.InputError(f"Say where {base.name} should predict, as in at={{'x': [1, 2]}}.")

    def learn(prepared: Any, data: Any) -> dict[str, Any]:
        points = _across(prepared, data) if given is None else given
        shown = points if prepared.features is None else _design_at(prepared, points)
        fields = {"names": _names(points), "picture": _picture(prepared, points)}
        if isinstance(prepared, rs.Linear):
            return fields | {"report": shown}
        return _of_model(prepared, data, shown, **fields)

    learns = given is None or (base.prepare is not None and base.learns)
    if isinstance(base, rs.Linear):
        return of_fit(base, learn, learns=learns, null="the fitted value is 0")

    def prepare(data: Any) -> dict[str, Any]:
        prepared = base.prepared(data)
        kept = {name: getattr(prepared, name) for name in ("features", "fit", "interval")}
        return kept | learn(prepared, data)

    own: dict[str, Any] = dict.fromkeys(("probabilities", "decision", "permuted", "remark"))
    return replace(base, prepare=prepare, learns=learns, predict=_not_a_model, **own)


def _not_a_model(fitted: Any, test: Any) -> NoReturn:
    raise rs.InputError("prediction is a statistic. Cross-validate the model itself.")


def _of_model(model: rs.Model, data: Any, shown: Any, **fields: Any) -> dict[str, Any]:
    """The fields that make the predictions at `shown` the model's values."""
    predict = model.predict
    probabilities = model.probabilities
    statistic = model.statistic
    if model.classifier and probabilities is not None:
        classes = classes_of(model.observed(data), data[model.target])
        if len(classes) == 2:
            classes = classes[1:]
        else:
            fields["names"] = [f"P({c}) at {name}" for c in classes for name in fields["names"]]
            fields["picture"] = None

        def values(fitted: Any) -> np.ndarray:
            if (chances := probabilities(fitted, shown.copy())) is None:
                predicted = np.asarray(predict(fitted, shown.copy()))  # type: ignore[misc]
                chances = {c: (predicted == c).astype(float) for c in classes}
            return np.concatenate([chances.get(c, np.zeros(len(shown))) for c in classes])
    else:

        def values(fitted: Any) -> np.ndarray:
            return np.asarray(predict(fitted, shown.copy()))  # type: ignore[misc]

    if model.fit is not None or statistic is None:
        return fields | {"coefficients": values, "statistic": None}
    inner: Any = statistic.prepared(data)

    def finish(*arguments: Any) -> Any:
        fits = inner.finish(*arguments)
        if isinstance(inner, rs.Weighted | rs.Rows):
            return None if fits is None else values(np.ravel(fits))
        return np.array([values(np.ravel(fitted)) for fitted in fits])

    own = dict.fromkeys(("standard_error", "classical_pvalue", "permuted", "remark"))
    return {"statistic": replace(inner, finish=finish, **own, **fields)}


def _points(model: rs.Linear | rs.Model, at: Any) -> pd.DataFrame:
    import pandas as pd

    wanted = list(model.predictors or ())
    if not isinstance(at, Mapping | pd.DataFrame) and len(wanted) == 1:
        at = {wanted[0]: at}
    try:
        if isinstance(at, Mapping):
            columns = (np.atleast_1d(values) for values in at.values())
            at = dict(zip(at, np.broadcast_arrays(*columns)))
        points = pd.DataFrame(at).reset_index(drop=True)
    except (TypeError, ValueError) as error:
        raise rs.InputError(
            f"at must be a table of points, with columns {wanted}: {error}"
        ) from None
    if missing := [column for column in wanted if column not in points]:
        raise rs.InputError(f"at needs a value of every predictor, and lacks {missing}.")
    points = points[wanted] if wanted else points
    if points.empty or points.isna().any(axis=None):
        raise rs.InputError("at needs at least one point, and no missing values.")
    return points


def _across(model: rs.Linear | rs.Model, data: Any) -> pd.DataFrame:
    """Evenly spaced values of a numeric predictor, or all of them if there are no more."""
    (column,) = model.predictors or ()
    values = data[column].drop_duplicates().sort_values()
    if values.dtype.kind in "iuf" and len(values) > GRID:
        values = np.linspace(values.iloc[0], values.iloc[-1], GRID)
    return _points(model, values)


def _design_at(model: rs.Linear | rs.Model, points: pd.DataFrame) -> np.ndarray:
    design = design_of(model, points)
    if len(unknown := np.flatnonzero(~np.isfinite(design).all(axis=1))):
        raise rs.InputError(
            f"{model.name} cannot predict at {_names(points)[unknown[0]]}. Use finite values, and "
            "levels that the data have."
        )
    return design


def _names(points: pd.DataFrame) -> list[str]:
    """Such as "x=1.5, g=a". A point that comes again is numbered."""
    for digits in (6, 15):
        columns = [
            [f"{name}={v:.{digits}g}" if isinstance(v, float) else f"{name}={v}" for v in values]
            for name, values in points.items()
        ]
        names = [", ".join(cells) for cells in zip(*columns)]
        if len(set(names)) == len(names):
            return names
    return [f"{name} #{row + 1}" for row, name in enumerate(names)]


def _picture(model: Any, points: pd.DataFrame) -> Callable[[Any], dict[str, Any]] | None:
    """The data behind the curve, if the points differ in one numeric predictor alone."""
    moving = [column for column in points if points[column].nunique() > 1]
    if len(moving) != 1 or points[moving[0]].dtype.kind not in "iuf":
        return None
    column, label = moving[0], model.response_name or str(model.target)

    def picture(data: Any) -> dict[str, Any]:
        y, y_label = np.asarray(model.observed(data)).reshape(-1), label
        if getattr(model, "classifier", False) and model.probabilities is not None:
            second = classes_of(y, data[model.target])[1]
            y, y_label = y == second, f"probability that {label} is {second}"
        return {
            "at": points[column].to_numpy(float),
            "x": data[column].to_numpy(float),
            "y": y.astype(float),
            "labels": np.array([str(column), y_label]),
        }

    return picture
