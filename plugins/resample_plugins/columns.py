"""Statistics of paired columns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

import resample_engine as rs

from .classical import t_pvalue
from .inputs import Columns, check_option, is_list, of_columns
from .kendall import tau
from .ranks import no_null_to_impose, ranks
from .summaries import ROUNDING, centred, dot


def _of_paired(*named: Columns) -> dict[str, Any]:
    columns = [c for given in named for c in (given if is_list(given) else [given])]
    columns = [column for column in columns if column is not None]
    if len(columns) == 1:
        raise rs.InputError(f"Name a second column besides {columns[0]!r}, or none for bare data.")
    return of_columns(columns or None) | {"names": None, "paired": True}


def ratio_error(s: rs.Summary) -> np.ndarray:
    """The standard error of each feature's mean over the last one's, by the delta method."""
    assert s.comoments is not None
    ratios, variances = s.mean[:, :-1] / s.mean[:, -1:], s.central[2]
    squares = variances[:, :-1] + ratios**2 * variances[:, -1:]
    left = squares - 2 * ratios * s.comoments[:, -1, :-1]
    left[left < ROUNDING * squares] = 0
    return np.sqrt(left / (s.n - 1)) / np.abs(s.mean[:, -1:])


def _ratio(s: rs.Summary) -> np.ndarray:
    if len(s.origin) != 2:
        raise rs.InputError(f"ratio takes two columns or samples, but has {len(s.origin)}.")
    return s.mean[:, 0] / s.mean[:, 1]


def _with_equal_means(pairs: np.ndarray) -> list[np.ndarray]:
    return [pairs - pairs.mean(axis=0) + pairs[:, 1].mean()]


@rs.statistic
def ratio(a: Hashable = None, b: Hashable = None) -> rs.Moments:
    """The mean of one column over the mean of another. Tests are of a ratio of 1.

    Examples
    --------
    >>> rs.evaluate(([2, 4, 9], [1, 2, 3]), ratio())
    2.5
    """
    return rs.Moments(
        **_of_paired(a, b),
        order=1,
        cross=True,
        finish=_ratio,
        standard_error=ratio_error,
        refuses={"signs", "pairings"},
        impose_null=_with_equal_means,
        imposed="the ratio of the means is 1",
    )


@rs.statistic
def correlation(
    a: Columns = None, b: Hashable = None, *more: Hashable, method: str = "pearson"
) -> rs.Form:
    """The correlation of two columns, or of every pair of several.

    Parameters
    ----------
    method
        `"pearson"`, `"spearman"` or `"kendall"` (tau-b). Tests of the first two are studentized
        (DiCiccio and Romano, 2017), so that they test a correlation of 0, not only independence.

    Examples
    --------
    >>> rs.evaluate(([1, 2, 3, 4], [1, 4, 9, 16]), correlation(method="spearman"))
    1.0
    """
    check_option("method", method, list(_METHODS))
    common = _of_paired(a, b, *more) | {"permute": "pairings", "refuses": {"within_pairs", "signs"}}
    if len(common.get("columns", ())) != 2:
        common |= {"prepare": _name_pairs, "learns": False}
    return _METHODS[method](**common)


def _name_pairs(data: Any, measured: Sequence[Hashable]) -> dict[str, Any]:
    if len(measured) < 2:
        raise rs.InputError("correlation takes two or more columns or samples, but has one.")
    return {"names": [f"{a},{b}" for a, b in combinations(measured, 2)] if measured[2:] else None}


def _bounded(r: np.ndarray) -> np.ndarray:
    return np.where(np.abs(r) > 1 - ROUNDING, np.sign(r), r)


def _r_pvalue(r: np.ndarray, n: Any, alternative: str) -> np.ndarray:
    t = r * np.sqrt((n - 2) / ((1 - r) * (1 + r)))
    return np.where(n > 2, t_pvalue(t, n - 2, alternative), 1.0)


def _pearson(s: rs.Summary) -> np.ndarray:
    assert s.comoments is not None
    first, second = np.array(list(combinations(range(len(s.origin)), 2))).T
    spread = np.sqrt(s.central[2])
    return _bounded(s.comoments[:, first, second] / spread[:, first] / spread[:, second])


def _standardised(samples: np.ndarray) -> np.ndarray:
    """Each row with mean 0 and length 1."""
    deviations = centred(samples)
    deviations *= 1 / np.sqrt(dot(deviations, deviations))[:, None]
    return deviations


def _studentized(*columns: np.ndarray) -> np.ndarray:
    """Σxy / √Σx²y² of each pair of centred columns, which is √n r over its robust error."""
    found = []
    for x, y in combinations(map(_standardised, columns), 2):
        products = x * y
        size = np.sqrt(dot(products, products))
        # If one of the two is at its mean in every row, the products are rounding error.
        found.append(np.where(size < ROUNDING, 0, products.sum(axis=1) / size))
    return np.column_stack(found)


def _uncorrelated(values: np.ndarray) -> list[np.ndarray]:
    """Each column without its regression on those before it."""
    deviations = centred(values.T).T
    basis, triangle = np.linalg.qr(deviations)
    left = np.diag(triangle)
    if len(left) < values.shape[1] or (left**2 < ROUNDING * (deviations**2).sum(axis=0)).any():
        raise rs.InputError(
            "The columns are perfectly correlated, so without their correlation nothing is left "
            "to resample. Use rs.permutation_test."
        )
    return [values.mean(axis=0) + basis * left]


def _spearman(*columns: np.ndarray) -> np.ndarray:
    pairs = combinations((_standardised(ranks(column)) for column in columns), 2)
    return _bounded(np.column_stack([dot(x, y) for x, y in pairs]))


def _kendall(*columns: np.ndarray) -> np.ndarray:
    return _bounded(np.column_stack([tau(x, y) for x, y in combinations(columns, 2)]))


def _kendall_pvalue(*given: Any) -> np.ndarray:
    from scipy.stats import kendalltau

    pairs = combinations(given[:-1], 2)
    return np.array([[kendalltau(x[0], y[0], alternative=given[-1]).pvalue for x, y in pairs]])


_METHODS: dict[str, Any] = {
    "pearson": partial(
        rs.Moments,
        cross=True,
        finish=_pearson,
        classical_pvalue=lambda s, side: _r_pvalue(_pearson(s), s.n, side),
        permuted=rs.Samples(_studentized, paired=True),
        null="the correlation is 0",
        impose_null=_uncorrelated,
        imposed="the correlation is 0",
    ),
    "spearman": partial(
        rs.Samples,
        finish=_spearman,
        classical_pvalue=lambda *given: _r_pvalue(_spearman(*given[:-1]), given[0].size, given[-1]),
        permuted=rs.Samples(lambda *columns: _studentized(*map(ranks, columns)), paired=True),
        null="the correlation of the ranks is 0",
        impose_null=no_null_to_impose,
    ),
    "kendall": partial(
        rs.Samples,
        finish=_kendall,
        classical_pvalue=_kendall_pvalue,
        impose_null=no_null_to_impose,
    ),
}
