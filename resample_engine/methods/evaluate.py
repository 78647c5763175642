"""A statistic on the data as given, with no resampling."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..contract.forms import Form
from ..estimators.base import Estimator
from ..scheduler import Runner
from .call import Call, form_of, together_of


def evaluate(
    data: Any,
    statistic: Any,
    *,
    paired: bool | None = None,
    weights: Any = None,
    counts: Any = None,
) -> float | pd.Series:
    """The value of a statistic: a float, or a Series if it has several. NaN where undefined.

    The data, the statistic and the options are as in `bootstrap`, and all rows are loaded.

    Examples
    --------
    >>> import resample_engine as rs
    >>> rs.evaluate([1, 2, 6], "mean")
    3.0
    """
    estimator = bound(data, form_of(statistic, data), paired, weights=weights, counts=counts)
    estimator.check_solved()
    values, names = estimator.estimate, list(estimator.values.names)
    return float(values[0]) if estimator.values.scalar else pd.Series(values, names)


def bound(data: Any, form: Form, paired: bool | None, **amounts: Any) -> Estimator:
    """`form` on all rows of `data`, read as a bootstrap reads them."""
    with Runner(workers=1, progress=False) as runner:
        together = together_of(form, data, paired)
        call = Call.open("value", data, form, runner, 0, {}, amounts, together, defined=False)
        estimator, reason = call.estimator, "a single value needs all rows at once"
        return estimator if estimator.has_all_rows else estimator.in_memory(reason)
