"""Statistics of one sample. Each takes a column, a list of columns, or nothing for bare data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import resample_engine as rs

from .classical import t_pvalue
from .inputs import ONE, Columns, of_columns


def standard_error_of_mean(sample: rs.Summary) -> np.ndarray:
    return np.sqrt(sample.variance / sample.n)


@rs.statistic
def mean(column: Columns = None) -> rs.Form:
    """The arithmetic mean."""
    return rs.Moments(
        **of_columns(column),
        n_groups=ONE,
        order=1,
        finish=lambda sample: sample.mean,
        standard_error=standard_error_of_mean,
        classical_pvalue=lambda s, side: t_pvalue(
            s.mean / standard_error_of_mean(s), s.n - 1, side
        ),
        permute="signs",
    )


@rs.statistic
def median(column: Columns = None) -> rs.Quantile:
    """The median."""
    return quantile(column, q=0.5)


@rs.statistic
def quantile(column: Columns = None, q: float | Sequence[float] = 0.5) -> rs.Quantile:
    """One or more quantiles, by NumPy's default rule."""
    fields = of_columns(column)
    if np.ndim(q):
        prefixes = [f"{name} " for name in fields["names"]] if "names" in fields else [""]
        fields["names"] = [f"{prefix}{level:g}" for prefix in prefixes for level in np.ravel(q)]
    return rs.Quantile(**fields, n_groups=ONE, q=np.ravel(q).tolist(), permute="signs")
