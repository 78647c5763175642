"""A model's cross-validated score, as a statistic."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

import resample_engine as rs

from ..regression.designs import UNRELATED
from ..regression.least_squares import ols
from .nesting import check_inner_splits, is_model, validate_within


@rs.statistic
def cv_score(model: str | rs.Linear | rs.Model, cv: Any = 5, metric: Any = "mse") -> rs.Model:
    """A model's cross-validated score. Its permutation test asks whether the model beats chance.

    The test shuffles the response and cross-validates again, as scikit-learn's
    `permutation_test_score` does, and it is one-sided toward a better score. In a bootstrap, the
    copies of a row or cluster stay in one fold.

    Parameters
    ----------
    model
        Any model, or a formula for `ols`.
    cv, metric
        Those of `cross_validate`, with one metric. Fold labels cannot follow a resample.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": range(12), "y": [x + x % 3 for x in range(12)]})
    >>> test = rs.permutation_test(data, cv_score(rp.ols("y ~ x")), n_resamples=19, seed=1)
    >>> test.alternative, test.pvalue
    ('less', 0.05)
    """
    base: Any = ols(model) if isinstance(model, str) else model
    if not is_model(base):
        raise rs.InputError(
            "cv_score takes one model of a table's columns, such as rp.ols('y ~ x'). For a "
            "scikit-learn estimator, put X and y in one table and pass rp.estimator(SVC(), 'y ~ "
            ".')."
        )
    if isinstance(metric, list | tuple | dict):
        raise rs.InputError("cv_score takes one metric.")
    check_inner_splits("cv_score", cv)

    def fit(data: Any, seed: int, groups: np.ndarray | None) -> float | None:
        result = validate_within(data, base, cv, metric, seed, groups)
        return None if result is None else result.score

    def prepare(data: Any) -> dict[str, Any]:
        # A function's direction is found on the data, so it is read from a first validation.
        first = validate_within(data, base, cv, metric, 0, None)
        if first is None:
            raise rs.InputError(
                f"{base.name} has no cross-validated score on the data as given. "
                "Call rs.cross_validate with it to see why."
            )
        return {"alternative": "greater" if first.higher_is_better else "less"}

    return rs.Model(
        columns=base.columns and list(dict.fromkeys([*base.columns, base.target])),
        categorical=base.categorical,
        allows_missing=rs.Model.missing_allowed_by([base]),
        target=base.target,
        prepare=prepare,
        fit=fit,
        predict=_not_a_model,
        interval="percentile",
        null=UNRELATED,
    )


def _not_a_model(fitted: Any, test: Any) -> NoReturn:
    raise rs.InputError("cv_score is a statistic. Cross-validate the model itself.")
