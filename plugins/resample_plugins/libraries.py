"""The functions of NumPy, SciPy and scikit-learn that run as plugins when passed as they are.

Each entry takes the samples, and gives a form with the function's own values under its defaults.
It gives None for samples that the function would treat in some other way.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from .learning.metrics import metric
from .summaries.one_sample import kurtosis, mean, median, skewness, variance


def _of_one(plugin: Callable[[], rs.Form], *samples: Any) -> rs.Form | None:
    return plugin() if len(samples) == 1 else None


def _of_spread(finish: Callable[[rs.Summary], np.ndarray]) -> Callable[..., rs.Form | None]:
    return partial(_of_one, lambda: replace(variance(), finish=finish, refuses={"pairings"}))


def _geometric_mean() -> rs.Form:
    return rs.trace(lambda x: np.exp(np.average(np.log(x))))


def _are_zeros_and_ones(values: Any) -> bool:
    values = np.asarray(values)
    return values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())


def _table(samples: tuple[Any, Any]) -> Any:
    import pandas as pd

    return pd.DataFrame(dict(zip(("y_true", "y_pred"), map(np.asarray, samples))))


def _of_metric(name: str, binary: int, *samples: Any) -> rs.Form | None:
    """`rp.metric` of two samples, if the first `binary` of them hold only 0 and 1."""
    if len(samples) != 2 or not all(map(_are_zeros_and_ones, samples[:binary])):
        return None
    form = metric(_as_in_scikit_learn(rs.metrics()[name]), "y_true", "y_pred")
    of_table: Any = form.prepare

    def prepare(data: Any) -> dict[str, Any]:
        fields = of_table(_table(data))
        return {**fields, "features": lambda rows: fields["features"](_table(rows))}

    # Whatever could be done with the function itself stays possible.
    free: dict[str, Any] = {"columns": None, "refuses": (), "impose_null": None}
    return replace(form, **free, prepare=prepare, permute="pairings")


def _as_in_scikit_learn(own: rs.Metric) -> rs.Metric:
    """scikit-learn gives numbers for R² of a constant, and for precision without positives."""

    def r2(sums: np.ndarray, n: np.ndarray) -> np.ndarray:
        values = own.finish(sums, n)
        return np.where(np.isnan(values) & (n > 1), sums[:, 0] == 0, values)

    if own.name == "r2":
        return replace(own, finish=r2)
    if own.name == "average_precision" and (of_sorted := own.of_sorted):
        return replace(own, of_sorted=lambda rows: np.nan_to_num(of_sorted(rows)))
    return own


FUNCTIONS: dict[str, Callable[..., rs.Form | None]] = {
    "numpy.mean": partial(_of_one, mean),
    "numpy.average": partial(_of_one, mean),
    "numpy.median": partial(_of_one, median),
    "numpy.var": _of_spread(lambda s: s.central[2]),
    "numpy.std": _of_spread(lambda s: np.sqrt(s.central[2])),
    "scipy.stats.sem": _of_spread(lambda s: np.sqrt(s.variance / s.n)),
    "scipy.stats.skew": partial(_of_one, skewness),
    "scipy.stats.kurtosis": partial(_of_one, lambda: replace(kurtosis(), refuses={"pairings"})),
    "scipy.stats.gmean": partial(_of_one, _geometric_mean),
    "sklearn.metrics.mean_squared_error": partial(_of_metric, "mse", 0),
    "sklearn.metrics.root_mean_squared_error": partial(_of_metric, "rmse", 0),
    "sklearn.metrics.mean_absolute_error": partial(_of_metric, "mae", 0),
    "sklearn.metrics.r2_score": partial(_of_metric, "r2", 0),
    "sklearn.metrics.accuracy_score": partial(_of_metric, "accuracy", 0),
    "sklearn.metrics.balanced_accuracy_score": partial(_of_metric, "balanced_accuracy", 0),
    "sklearn.metrics.matthews_corrcoef": partial(_of_metric, "mcc", 0),
    "sklearn.metrics.cohen_kappa_score": partial(_of_metric, "kappa", 0),
    "sklearn.metrics.precision_score": partial(_of_metric, "precision", 2),
    "sklearn.metrics.recall_score": partial(_of_metric, "recall", 2),
    "sklearn.metrics.f1_score": partial(_of_metric, "f1", 2),
    "sklearn.metrics.roc_auc_score": partial(_of_metric, "auc", 1),
    "sklearn.metrics.average_precision_score": partial(_of_metric, "average_precision", 1),
    "sklearn.metrics.log_loss": partial(_of_metric, "log_loss", 1),
    "sklearn.metrics.brier_score_loss": partial(_of_metric, "brier", 1),
}
