"""Rank tests. Tied values share the mean of their ranks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import from_tails, t_pvalue
from ..common.inputs import TWO, Columns, check_number, differences, matrix_of, of_groups, of_pairs
from ..common.samples import dot, is_whole, repeated


def _rank_among(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives any of `values` its rank among them."""
    distinct, runs = np.unique(values, return_counts=True)
    midranks = runs.cumsum() - (runs - 1) / 2
    return lambda some: midranks[distinct.searchsorted(some)]


def no_null_to_impose(*groups: np.ndarray) -> None:
    """With ties, no change of the data need put a rank statistic at its null value."""


def _u_pvalue(rows: rs.Ordered, alternative: str) -> np.ndarray | None:
    """SciPy's p-value, except that a few values against very many get the asymptotic one."""
    from scipy.stats import mannwhitneyu

    from .ranking import balances, group_sizes, u

    if not is_whole(rows):
        return None
    first, second = group_sizes(rows)
    if (first * second).max() <= 10_000:
        return np.array([mannwhitneyu(*x, alternative=alternative).pvalue for x in repeated(rows)])
    n, excess = rows.total, u(rows) - first * second / 2
    error = np.sqrt(first * second / (n * (n - 1)) * dot(rows.weights, balances(rows) ** 2) / 4)
    less, greater = (t_pvalue((0.5 + side * excess) / error, np.inf, "less") for side in (1, -1))
    return from_tails(less, greater, alternative)


@rs.statistic
def mann_whitney(formula: str | None = None) -> rs.Sorted:
    """The first sample's U: the number of pairs in which it is the larger, with ties as half.

    Examples
    --------
    >>> test = rs.permutation_test(([7, 8, 9], [1, 2, 3, 4]), mann_whitney())
    >>> test.statistic, round(test.pvalue * 35)
    (12.0, 2)
    """
    from .ranking import group_sizes, u, u_left_out

    fields = of_groups(formula)

    def read(data: Any) -> np.ndarray:
        if fields:
            return fields["by"].response(data)
        return data if np.ndim(data) == 2 else matrix_of(data, ["The samples"])

    def pooled_ranks(data: Any) -> dict[str, Any]:
        rankers = [_rank_among(column) for column in read(data).T]
        return {
            "features": lambda rows: np.column_stack([r(x) for r, x in zip(rankers, read(rows).T)])
        }

    return rs.Sorted(
        **fields,
        finish=u,
        left_out=u_left_out,
        pooled=True,
        n_groups=TWO,
        grows=True,
        classical_pvalue=_u_pvalue,
        null_value=lambda rows: np.multiply(*group_sizes(rows)) / 2,
        refuses={"signs"},
        permuted=rs.Sums(
            n_groups=TWO,
            prepare=pooled_ranks,
            finish=lambda sums, n: sums[:, 0] - n[:, :1] * (n[:, :1] + 1) / 2,
        ),
        impose_null=no_null_to_impose,
    )


def _sizes_and_signs(measured: Sequence[Hashable], rows: Any) -> np.ndarray:
    values = differences(*matrix_of(rows, measured).T)
    return np.column_stack([np.abs(values), np.sign(values)])


def _half_of_all_ranks(rows: rs.Ordered) -> np.ndarray:
    count = dot(rows.weights, np.abs(rows.marks))
    return count * (count + 1) / 4


def _signed_rank_pvalue(rows: rs.Ordered, alternative: str) -> np.ndarray | None:
    """Exact and asymptotic where SciPy's is, without its slow enumeration of tied samples."""
    from .ranking import nonzero, nonzero_ranks, signed_rank_sum

    if not is_whole(rows):
        return None
    counts, ranks, total = nonzero(rows)[0], nonzero_ranks(rows)[0], signed_rank_sum(rows)[0]
    if rows.total > (50 if len(np.unique(ranks[counts > 0])) == rows.total else 13):
        z = (total - counts @ ranks / 2) / np.sqrt(counts @ ranks**2 / 4)
        return t_pvalue(z, np.inf, alternative)
    scores = ranks.repeat(counts.astype(int))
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
def wilcoxon(formula: Columns = None, *, mu: float = 0) -> rs.Sorted:
    """The signed-rank statistic: the sum of the ranks of the positive differences.

    It takes one column, a list of two, or "y ~ g" with rows paired as for `t_stat`. `mu` is
    taken from each difference, and zeros are dropped. SciPy's one-sided test gives the same sum.
    """
    from .ranking import signed_rank_sum, signed_rank_sum_left_out

    return rs.Sorted(
        **of_pairs(formula),
        prepare=lambda data, measured: {"features": partial(_sizes_and_signs, measured)},
        learns=False,
        marked=True,
        finish=signed_rank_sum,
        left_out=signed_rank_sum_left_out,
        mu=check_number("mu", mu),
        grows=True,
        classical_pvalue=_signed_rank_pvalue,
        null_value=_half_of_all_ranks,
        permuted=rs.Sums(prepare=_positive_ranks, finish=lambda sums, n: sums[:, 0]),
        impose_null=no_null_to_impose,
    )
