"""Statistics that compare groups: first minus second, in the order of the tuple or the levels."""

from __future__ import annotations

import numpy as np

import resample_engine as rs

from .classical import t_pvalue
from .inputs import TWO, of_groups


def welch_error(a: rs.Summary, b: rs.Summary) -> np.ndarray:
    return np.sqrt(a.variance / a.n + b.variance / b.n)


def welch_pvalue(a: rs.Summary, b: rs.Summary, alternative: str) -> np.ndarray:
    share = a.variance / a.n / welch_error(a, b) ** 2
    df = 1 / (share**2 / (a.n - 1) + (1 - share) ** 2 / (b.n - 1))
    return t_pvalue((a.offset - b.offset) / welch_error(a, b), df, alternative)


@rs.statistic
def mean_difference(formula: str | None = None) -> rs.Moments:
    """The difference of two groups' means."""
    return rs.Moments(
        **of_groups(formula),
        n_groups=TWO,
        order=1,
        finish=lambda a, b: a.offset - b.offset,
        standard_error=welch_error,
        classical_pvalue=welch_pvalue,
        imposed="the means are equal",
    )


@rs.statistic
def t_stat(formula: str | None = None, *, mu: float = 0) -> rs.Moments:
    """Welch's t."""
    return rs.Moments(
        **of_groups(formula),
        n_groups={1, 2},
        mu=mu,
        finish=lambda a, b=None: (
            a.mean / np.sqrt(a.variance / a.n)
            if b is None
            else (a.offset - b.offset) / welch_error(a, b)
        ),
        null="the means are equal",
    )
