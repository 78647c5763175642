"""Statistics of paired columns."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import t_pvalue
from ..common.inputs import Columns, check_option, is_list, of_columns
from ..common.samples import ROUNDING, centred, dot, is_whole
from ..comparisons.ranks import no_null_to_impose


def _of_paired(*named: Columns) -> dict[str, Any]:
    columns = [c for given in named for c in (given if is_list(given) else [given])]
    columns = [column for column in columns if column is not None]
    if len(columns) == 1:
        raise rs.InputError(
            f"Name a second column besides {columns[0]!r}. For a tuple of samples, name no column."
        )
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


def _with_equal_means(
    pairs: np.ndarray, weights: list[np.ndarray] | None = None
) -> list[np.ndarray]:
    means = np.average(pairs, 0, weights and weights[0])
    return [pairs - means + means[1]]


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
        null_value=1,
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
        `"pearson"`, `"spearman"` or `"kendall"` (tau-b). Pearson's test is studentized (after
        DiCiccio and Romano, 2017), so it is of a correlation of 0. The others test independence.

    Examples
    --------
    >>> rs.evaluate(([1, 2, 3, 4], [1, 4, 9, 16]), correlation(method="spearman"))
    1.0
    """
    check_option("method", method, list(_METHODS))
    common = _of_paired(a, b, *more) | {"permute": "pairings", "refuses": {"within_pairs", "signs"}}
    common["null_value"] = 0
    if len(common.get("columns", ())) != 2:
        common |= {"prepare": _name_pairs, "learns": False}
    return _METHODS[method](**common)


@dataclass(frozen=True)
class _PairNames:
    """The names of all pairs of columns. Too many can be refused before any is written out."""

    columns: Sequence[Hashable]

    def __len__(self) -> int:
        return math.comb(len(self.columns), 2)

    def __iter__(self) -> Iterator[str]:
        return (f"{a},{b}" for a, b in combinations(self.columns, 2))


def _name_pairs(data: Any, measured: Sequence[Hashable]) -> dict[str, Any]:
    if len(measured) < 2:
        raise rs.InputError("correlation takes two or more columns or samples, but has one.")
    return {"names": _PairNames(measured) if measured[2:] else None}


def _bounded(r: np.ndarray) -> np.ndarray:
    return np.where(np.abs(r) > 1 - ROUNDING, np.sign(r), r)


def _r_pvalue(r: np.ndarray, n: Any, alternative: str) -> np.ndarray:
    t = r * np.sqrt((n - 2) / ((1 - r) * (1 + r)))
    return np.where(n > 2, t_pvalue(t, n - 2, alternative), 1.0)


def _pearson(s: rs.Summary) -> np.ndarray:
    assert s.comoments is not None
    first, second = np.triu_indices(len(s.origin), 1)
    spread = np.sqrt(s.central[2])
    return _bounded(s.comoments[:, first, second] / spread[:, first] / spread[:, second])


def _standardised(samples: np.ndarray) -> np.ndarray:
    """Each row with mean 0 and length 1."""
    deviations = centred(samples)
    deviations *= 1 / np.sqrt(dot(deviations, deviations))[:, None]
    return deviations


def _studentized(*columns: np.ndarray) -> np.ndarray:
    """Return Σxy / √(Σx²y² (1 - r²)) for each pair of centred columns, a robust t of r.

    One large value caps Σxy / √Σx²y² near 1, and the second factor lifts that cap on a close fit.
    """
    found = []
    for x, y in combinations(map(_standardised, columns), 2):
        products = x * y
        r, size = _bounded(products.sum(axis=1)), np.sqrt(dot(products, products))
        # If one of the two is at its mean in every row, the products are rounding error.
        found.append(np.where(size < ROUNDING, 0, r / (size * np.sqrt((1 - r) * (1 + r)))))
    return np.column_stack(found)


def _steadying(*columns: np.ndarray) -> np.ndarray:
    """Return what a bootstrap test divides `_studentized` by, to average its variance with 1 / n.

    The robust variance alone is so noisy in small resamples that the test loses much of its power.
    Beyond 100 rows it is steady enough, and the second pass over each resample is saved.
    """
    if columns[0].shape[1] > 100:
        return np.ones((len(columns[0]), math.comb(len(columns), 2)))
    products = (x * y for x, y in combinations(map(_standardised, columns), 2))
    robust = np.column_stack([dot(each, each) for each in products])
    return np.sqrt((1 + 1 / (columns[0].shape[1] * robust)) / 2)


def _uncorrelated(values: np.ndarray) -> list[np.ndarray]:
    """Each column without its regression on those before it."""
    varying = np.ptp(values, axis=0) > 0
    deviations = centred(values.T[varying]).T
    basis, triangle = np.linalg.qr(deviations)
    left = np.diag(triangle)
    if len(left) < varying.sum() or (left**2 < ROUNDING * (deviations**2).sum(axis=0)).any():
        raise rs.InputError(
            "The columns are perfectly correlated, so nothing is left to resample once their "
            "correlation is removed. Use rs.permutation_test."
        )
    imposed = values.copy()
    imposed[:, varying] = values[:, varying].mean(axis=0) + basis * left
    return [imposed]


def _of_each_pair(function: Callable[..., np.ndarray], *columns: rs.Ordered) -> np.ndarray:
    return _bounded(np.column_stack([function(x, y) for x, y in combinations(columns, 2)]))


def _left_out(function: Callable[..., np.ndarray], *columns: rs.Ordered) -> np.ndarray:
    """Each pair's values come in the order of its own first column, and go in that of the first."""

    def in_order(x: rs.Ordered, y: rs.Ordered) -> np.ndarray:
        by_row = np.empty(x.order.size)
        by_row[x.order[0]] = function(x, y)
        return by_row[columns[0].order[0]]

    return _of_each_pair(in_order, *columns)


def _spearman(**fields: Any) -> rs.Sorted:
    from .concordance import spearman, spearman_left_out

    finish = partial(_of_each_pair, spearman)
    return rs.Sorted(
        **fields,
        finish=finish,
        left_out=partial(_left_out, spearman_left_out),
        classical_pvalue=lambda *given: _r_pvalue(finish(*given[:-1]), given[0].total, given[-1]),
        impose_null=no_null_to_impose,
    )


def _kendall(**fields: Any) -> rs.Sorted:
    from .concordance import kendall, kendall_left_out

    return rs.Sorted(
        **fields,
        finish=partial(_of_each_pair, kendall),
        left_out=partial(_left_out, kendall_left_out),
        classical_pvalue=_kendall_pvalue,
        impose_null=no_null_to_impose,
    )


def _kendall_pvalue(*given: Any) -> np.ndarray | None:
    """SciPy's p-value. It takes the rows one by one, so very large counts of rows get none."""
    from scipy.stats import kendalltau

    *columns, alternative = given
    if not is_whole(columns[0]) or columns[0].total > max(columns[0].order.size, 10**7):
        return None
    by_row = [(c.values[0], c.weights[0].astype(int), c.order[0].argsort()) for c in columns]
    pairs = combinations([values[at].repeat(counts[at]) for values, counts, at in by_row], 2)
    return np.array([[kendalltau(x, y, alternative=alternative).pvalue for x, y in pairs]])


_METHODS: dict[str, Any] = {
    "pearson": partial(
        rs.Moments,
        cross=True,
        finish=_pearson,
        classical_pvalue=lambda s, side: _r_pvalue(_pearson(s), s.n, side),
        permuted=rs.Samples(_studentized, paired=True, studentized=True, standard_error=_steadying),
        null="the correlation is 0",
        impose_null=_uncorrelated,
        imposed="the correlation is 0",
    ),
    "spearman": _spearman,
    "kendall": _kendall,
}
