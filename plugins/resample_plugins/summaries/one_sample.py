"""Statistics of one sample. Each takes a column, a list of columns, or nothing for bare data."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import t_pvalue
from ..common.contrasts import WELCH
from ..common.inputs import ONE, Columns, check_column, check_number, matrix_of, of_columns
from ..common.samples import about_means
from .columns import ratio_error

UNTESTABLE = {"signs", "pairings"}
"""No rearrangement of one sample says anything about its spread or its tails."""


def _of_sample(column: Columns, refuses: Container[str] = ("pairings",)) -> dict[str, Any]:
    fields = of_columns(column) | {"n_groups": ONE, "permute": "signs", "refuses": refuses}
    return fields if "signs" in refuses else fields | {"null_value": 0}


@rs.statistic
def mean(column: Columns = None, *, weights: Hashable = None) -> rs.Moments:
    """The arithmetic mean, optionally with a column of observation weights.

    Examples
    --------
    >>> rs.bootstrap([1, 2, 6], mean(), seed=1).estimate
    3.0
    """
    if weights is not None:
        check_column("weights", weights)
        return _weighted_mean(column, weights)
    return rs.Moments(
        **_of_sample(column),
        order=1,
        finish=WELCH.estimate,
        standard_error=WELCH.error,
        classical_pvalue=WELCH.pvalue,
        imposed="the mean is 0",
    )


def _weighted_mean(column: Columns, weights: Hashable) -> rs.Moments:
    """The ratio of the means of w·y and w, with y taken from a central value to keep its digits."""
    if column is None:
        raise rs.InputError(f"With weights={weights!r}, name the column to average too.")
    fields = _of_sample(column)
    responses = fields.pop("columns")

    def prepare(data: Any) -> dict[str, Any]:
        centre = np.quantile(matrix_of(data, responses), 0.5, axis=0, method="lower")

        def features(rows: Any) -> np.ndarray:
            w = matrix_of(rows, [weights])
            if (w < 0).any():
                raise rs.InputError(f"weights={weights!r} must be 0 or more, but has {w.min():g}.")
            return np.hstack([w * (matrix_of(rows, responses) - centre), w])

        def finish(s: rs.Summary) -> np.ndarray:
            return centre + s.mean[:, :-1] / s.mean[:, -1:]

        def pvalue(s: rs.Summary, alternative: str) -> np.ndarray:
            return t_pvalue(finish(s) / ratio_error(s), s.n - 1, alternative)

        return {"features": features, "finish": finish, "classical_pvalue": pvalue}

    return rs.Moments(
        **fields,
        columns=[*responses, weights],
        responses=responses,
        prepare=prepare,
        learns=False,
        order=1,
        cross=True,
        standard_error=ratio_error,
        imposed="the weighted mean is 0",
    )


@rs.statistic
def variance(column: Columns = None) -> rs.Moments:
    """The variance, with divisor n - 1."""
    return rs.Moments(**_of_sample(column, UNTESTABLE), finish=lambda s: s.variance)


@rs.statistic
def std(column: Columns = None) -> rs.Moments:
    """The standard deviation, with divisor n - 1."""
    return rs.Moments(**_of_sample(column, UNTESTABLE), finish=lambda s: np.sqrt(s.variance))


def _skewness(s: rs.Summary) -> np.ndarray:
    return s.central[3] / (s.central[2] * np.sqrt(s.central[2]))


def _skewness_pvalue(s: rs.Summary, alternative: str) -> np.ndarray | None:
    """D'Agostino's test against a normal population, which needs 8 values."""
    n = s.n.item()
    if n < 8:
        return None
    y = _skewness(s) * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    beta = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w2 = np.sqrt(2 * (beta - 1)) - 1
    z = np.arcsinh(y * np.sqrt((w2 - 1) / 2)) / np.sqrt(np.log(w2) / 2)
    return t_pvalue(z, np.inf, alternative)


@rs.statistic
def skewness(column: Columns = None) -> rs.Moments:
    """The third standardised moment, with no correction for bias, as in SciPy.

    A permutation test flips the signs of the deviations from the mean.
    """
    return rs.Moments(
        **_of_sample(column),
        order=3,
        finish=_skewness,
        classical_pvalue=_skewness_pvalue,
        exchangeable=about_means,
        null="the distribution is symmetric about its mean",
    )


@rs.statistic
def kurtosis(column: Columns = None) -> rs.Moments:
    """The excess kurtosis (0 for a normal), with no correction for bias, as in SciPy."""
    return rs.Moments(
        **_of_sample(column, UNTESTABLE),
        order=4,
        null_value=0,
        finish=lambda s: s.central[4] / s.central[2] ** 2 - 3,
    )


@rs.statistic
def median(column: Columns = None) -> rs.Quantile:
    """The median."""
    return rs.Quantile(
        **_of_sample(column),
        q=[0.5],
        impose_null=partial(_mirrored, 0.5),
        imposed="the median is 0",
    )


@rs.statistic
def quantile(column: Columns = None, q: float | Sequence[float] = 0.5) -> rs.Quantile:
    """One or more quantiles, by NumPy's default rule.

    Examples
    --------
    >>> rs.evaluate(range(5), quantile(q=[0.25, 0.75])).to_dict()
    {'0.25': 1.0, '0.75': 3.0}
    """
    levels = [check_number("q", level) for level in np.ravel(np.array(q, dtype=object))]
    if not levels or min(levels) < 0 or max(levels) > 1 or len(set(levels)) < len(levels):
        raise rs.InputError(f"q={q!r} must be one or more different numbers from 0 to 1.")
    fields = _of_sample(column)

    def named(data: Any, measured: Sequence[Hashable]) -> dict[str, Any]:
        prefixes = [f"{c} " for c in measured] if "names" in fields or measured[1:] else [""]
        return {"names": [f"{prefix}{level:.12g}" for prefix in prefixes for level in levels]}

    return rs.Quantile(
        **fields,
        q=levels,
        prepare=named if np.ndim(q) else None,
        learns=False,
        impose_null=None if levels[1:] or levels[0] in (0, 1) else partial(_mirrored, levels[0]),
    )


def _mirrored(q: float, responses: np.ndarray) -> list[np.ndarray]:
    """Each column with its `q` quantile at 0, and the gaps above and below that swapped.

    The test then agrees with the percentile interval. A plain shift would follow the basic
    interval, and reject 20% of true medians of 15 values at the 5% level.
    """
    n, mirrored = len(responses), np.empty_like(responses)
    ranks = np.arange(n)
    for j, order in enumerate(responses.argsort(axis=0, kind="stable").T):
        mirrored[order, j] = -np.interp(ranks + (2 * q - 1) * (n - 1), ranks, responses[order, j])
    return [mirrored - np.quantile(mirrored, q, axis=0)]


@rs.statistic
def trimmed_mean(column: Columns = None, trim: float = 0.2) -> rs.Sorted:
    """The mean without the share `trim` of the values, rounded down, at each end.

    Its standard error and classical p-value come from the Winsorized variance.
    """
    from ..common import trimming

    trim = check_number("trim", trim, 0, 0.5)
    return rs.Sorted(
        **_of_sample(column),
        finish=partial(trimming.mean, trim),
        left_out=partial(trimming.mean_left_out, trim),
        standard_error=lambda rows: WELCH.error(*trimming.summaries(trim, rows)),
        classical_pvalue=lambda rows, side: WELCH.pvalue(*trimming.summaries(trim, rows), side),
        imposed="the trimmed mean is 0",
    )


@rs.statistic
def gini(column: Columns = None) -> rs.Sorted:
    """Gini's coefficient: the mean absolute difference of all n² pairs, over twice the mean.

    Examples
    --------
    >>> rs.evaluate([0, 0, 0, 8], gini())
    0.75
    """
    from . import distances

    return rs.Sorted(
        **_of_sample(column, UNTESTABLE), finish=distances.gini, left_out=distances.gini_left_out
    )
