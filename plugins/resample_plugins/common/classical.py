"""P-values from the textbook distributions."""

from __future__ import annotations

from typing import Any

import numpy as np


def from_tails(less: Any, greater: Any, alternative: str) -> np.ndarray:
    if alternative == "two-sided":
        return np.minimum(1, 2 * np.minimum(less, greater))
    return less if alternative == "less" else greater


def t_pvalue(t: Any, df: Any, alternative: str) -> np.ndarray:
    """With infinite `df`, that of a z test."""
    from scipy.special import stdtr

    return from_tails(stdtr(df, t), stdtr(df, -t), alternative)


def wald_pvalues(root: Any, alternative: str) -> np.ndarray:
    """The z tests of an `rs.linalg.Root` whose system has `classical_errors`."""
    errors = root.system.classical_errors(root.theta, root.weights)
    return t_pvalue(root.values() / errors, np.inf, alternative)


def chi2_pvalue(statistic: Any, df: Any, alternative: str) -> np.ndarray:
    from scipy.special import chdtr, chdtrc

    return from_tails(chdtr(df, statistic), chdtrc(df, statistic), alternative)


def f_pvalue(statistic: Any, df1: Any, df2: Any, alternative: str) -> np.ndarray:
    from scipy.special import fdtr, fdtrc

    return from_tails(fdtr(df1, df2, statistic), fdtrc(df1, df2, statistic), alternative)
