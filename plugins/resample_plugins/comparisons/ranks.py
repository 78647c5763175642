"""Rank tests. Tied values share the mean of their ranks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

import resample_engine as rs

from ..common.classical import from_tails, t_pvalue
from ..common.inputs import TWO, Columns, check_number, differences, matrix_of, of_groups, of_pairs
from ..common.samples import dot


def _ranked(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat positions that sort each row of `samples`, and the ranks in that order."""
    count, n = samples.shape
    firsts = np.arange(0, count * n, n)[:, None]
    order = samples.argsort(axis=1) + firsts
    ordered = samples.take(order)
    new = np.ones(samples.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=new[:, 1:])
    starts = np.flatnonzero(new)
    runs = np.diff(starts, append=new.size)
    return order, (starts + (runs + 1) / 2).repeat(runs).reshape(count, n) - firsts


def ranks(samples: np.ndarray) -> np.ndarray:
    """The ranks within each row of B × n `samples`."""
    order, ordered = _ranked(samples)
    found = np.empty(samples.size)
    found[order] = ordered
    return found.reshape(samples.shape)


def _rank_sum(samples: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    order, ordered = _ranked(samples)
    return dot(ordered, chosen.take(order))


def _rank_among(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives any of `values` its rank among them."""
    distinct, runs = np.unique(values, return_counts=True)
    midranks = runs.cumsum() - (runs - 1) / 2
    return lambda some: midranks[distinct.searchsorted(some)]


def no_null_to_impose(*groups: np.ndarray) -> NoReturn:
    raise rs.InputError(
        "A rank statistic has no bootstrap test, since with ties no change of the data need put it "
        "at its null value. Use rs.permutation_test, or the interval of rs.bootstrap."
    )


def _u(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    pooled, n = np.hstack([first, second]), first.shape[1]
    chosen = np.zeros(pooled.shape, bool)
    chosen[:, :n] = True
    return _rank_sum(pooled, chosen) - n * (n + 1) / 2


def _u_pvalue(first: np.ndarray, second: np.ndarray, alternative: str) -> np.ndarray:
    from scipy.stats import mannwhitneyu

    # The exact distribution of a few values against very many is too slow to be a by-product.
    method = "auto" if first.shape[1] * second.shape[1] <= 10_000 else "asymptotic"
    return mannwhitneyu(first, second, alternative=alternative, method=method, axis=1).pvalue


@rs.statistic
def mann_whitney(formula: str | None = None) -> rs.Samples:
    """The first sample's U: the number of pairs in which it is the larger, with ties as half.

    Examples
    --------
    >>> test = rs.permutation_test(([7, 8, 9], [1, 2, 3, 4]), mann_whitney())
    >>> test.statistic, round(test.pvalue * 35)
    (12.0, 2)
    """
    fields = of_groups(formula)

    def read(data: Any) -> np.ndarray:
        return fields["by"].response(data) if fields else matrix_of(data, ["The samples"])

    def pooled_ranks(data: Any) -> dict[str, Any]:
        rankers = [_rank_among(column) for column in read(data).T]
        return {
            "features": lambda rows: np.column_stack([r(x) for r, x in zip(rankers, read(rows).T)])
        }

    return rs.Samples(
        _u,
        **fields,
        n_groups=TWO,
        grows=True,
        classical_pvalue=_u_pvalue,
        null_value=lambda first, second: np.full(len(first), first.shape[1] * second.shape[1] / 2),
        refuses={"signs"},
        permuted=rs.Sums(
            n_groups=TWO,
            prepare=pooled_ranks,
            finish=lambda sums, n: sums[:, 0] - n[:, :1] * (n[:, :1] + 1) / 2,
        ),
        impose_null=no_null_to_impose,
    )


def _positive_rank_sum(*samples: np.ndarray) -> np.ndarray:
    values = differences(*samples)
    positive = values > 0
    # Zeros take the lowest ranks, so dropping them lowers each other rank by their number.
    return _rank_sum(np.abs(values), positive) - (values == 0).sum(axis=1) * positive.sum(axis=1)


def _half_of_all_ranks(*samples: np.ndarray) -> np.ndarray:
    count = np.count_nonzero(differences(*samples), axis=1)
    return count * (count + 1) / 4


def _signed_rank_pvalue(*given: Any) -> np.ndarray:
    """Exact and asymptotic where SciPy's is, without its slow enumeration of tied samples."""
    values, alternative = differences(*given[:-1]).ravel(), given[-1]
    kept = values[values != 0]
    scores = _rank_among(np.abs(kept))(np.abs(kept))
    total = scores[kept > 0].sum()
    if len(values) > (50 if len(np.unique(scores)) == len(values) else 13):
        return t_pvalue(
            (total - scores.sum() / 2) / np.sqrt(scores @ scores / 4), np.inf, alternative
        )
    chances = np.ones(1)
    for doubled in (2 * scores).astype(int):
        chances = (np.pad(chances, (0, doubled)) + np.pad(chances, (doubled, 0))) / 2
    place = int(2 * total)
    return from_tails(chances[: place + 1].sum(), chances[place:].sum(), alternative)


def _positive_ranks(data: Any, measured: Sequence[Hashable]) -> dict[str, Any]:
    sizes = np.abs(differences(*matrix_of(data, measured).T))
    rank, zeros = _rank_among(sizes), np.count_nonzero(sizes == 0)

    def features(rows: Any) -> np.ndarray:
        values = differences(*matrix_of(rows, measured).T)
        return np.where(values > 0, rank(np.abs(values)) - zeros, 0)

    return {"features": features}


@rs.statistic
def wilcoxon(formula: Columns = None, *, mu: float = 0) -> rs.Samples:
    """The signed-rank statistic: the sum of the ranks of the positive differences.

    It takes one column, a list of two, or "y ~ g" with rows paired as for `t_stat`. `mu` is
    taken from each difference, and zeros are dropped. SciPy's one-sided test gives the same sum.
    """
    return rs.Samples(
        _positive_rank_sum,
        **of_pairs(formula),
        mu=check_number("mu", mu),
        grows=True,
        classical_pvalue=_signed_rank_pvalue,
        null_value=_half_of_all_ranks,
        permuted=rs.Sums(prepare=_positive_ranks, finish=lambda sums, n: sums[:, 0]),
        impose_null=no_null_to_impose,
    )
