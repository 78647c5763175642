"""Statistics that compare whole distributions, of numbers or of categories."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.classical import chi2_pvalue, from_tails
from ..common.inputs import SEVERAL, TWO, of_groups
from ..common.samples import is_whole, repeated

MOST_CATEGORIES = 1000


def with_pooled_rows(*groups: np.ndarray) -> list[np.ndarray]:
    """Each group's rows replaced, rank for rank, by evenly spaced ones of all the groups.

    Rows are ranked by their first column, so that a cluster's long times stay long.
    """
    pooled = np.vstack(groups)
    pooled = pooled[np.lexsort(pooled.T[::-1])]
    found = []
    for group in groups:
        places = (2 * np.arange(len(group)) + 1) * len(pooled) // (2 * len(group))
        found.append(pooled[places[np.lexsort(group.T[::-1]).argsort()]])
    return found


def _with_pooled_columns(*groups: np.ndarray) -> list[np.ndarray]:
    each = (with_pooled_rows(*(g[:, [j]] for g in groups)) for j in range(groups[0].shape[1]))
    return [np.hstack(columns) for columns in zip(*each)]


def _below_quantiles(values: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return whether each value is at most each of 50 quantiles of its column's distinct values.

    Quantiles of all the values would coincide where one value holds most of the rows.
    """
    distinct = map(np.unique, values[weights > 0].T)
    cuts = [np.quantile(each, np.arange(50) / 50, method="lower") for each in distinct]
    return values[:, :, None] <= np.array(cuts)


def _ks_pvalue(rows: rs.Ordered, alternative: str) -> np.ndarray | None:
    """SciPy's p-value of the two-sided D, which is the upper tail of D's distribution."""
    from scipy.stats import ks_2samp, kstwo

    from .ranking import group_sizes, largest_gap

    if not is_whole(rows):
        return None
    first, second = (size[0] for size in group_sizes(rows))
    if max(first, second) <= 10_000:
        # Where its exact sum fails, at a p-value near 1, SciPy warns and gives the asymptotic one.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            upper = np.array([ks_2samp(*samples).pvalue for samples in repeated(rows)])
    else:
        upper = kstwo.sf(largest_gap(rows), np.round(first * second / (first + second)))
    return from_tails(1 - upper, upper, alternative)


@rs.statistic
def ks(formula: str | None = None) -> rs.Sorted:
    """Kolmogorov and Smirnov's D: the largest distance between two groups' distribution functions.

    A difference in either direction makes D large, so its tests use the upper tail.

    Examples
    --------
    >>> test = rs.permutation_test(([7, 8, 9], [1, 2, 3, 4]), ks())
    >>> test.statistic, round(test.pvalue * 35)
    (1.0, 2)
    """
    from .ranking import largest_gap, largest_gap_left_out

    return rs.Sorted(
        **of_groups(formula),
        finish=largest_gap,
        left_out=largest_gap_left_out,
        classical_pvalue=_ks_pvalue,
        pooled=True,
        n_groups=TWO,
        alternative="greater",
        refuses={"signs"},
        impose_null=_with_pooled_columns,
        scores=_below_quantiles,
        imposed="the samples come from one distribution",
    )


def _pearson(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The χ² of B tables. A row or column that a resample lacks adds nothing."""
    shares = counts.sum(axis=1) / sizes.sum(axis=1, keepdims=True)
    expected = sizes[:, :, None] * shares[:, None]
    terms = np.where(expected > 0, (counts - expected) ** 2 / expected, 0)
    return np.where(sizes.any(axis=1), terms.sum(axis=(1, 2)), np.nan)


def _pearson_pvalue(counts: np.ndarray, sizes: np.ndarray, alternative: str) -> np.ndarray:
    df = (counts.any(axis=1).sum(axis=1) - 1) * (np.count_nonzero(sizes, axis=1) - 1)
    return np.where(df > 0, chi2_pvalue(_pearson(counts, sizes), df, alternative), 1.0)


@rs.statistic
def chi_square(formula: str) -> rs.Sums:
    """Pearson's χ² of the table of two categorical columns, "a ~ b", with no continuity correction.

    Its tests use the upper tail. A permutation test keeps both margins, so it holds however small
    the expected counts are. A bootstrap keeps the number of rows in each level of b, and a
    bootstrap test, which allows for clusters, gives each level the pooled shares of a.

    Examples
    --------
    >>> import pandas as pd
    >>> tea = pd.DataFrame({"guess": list("mmmtmttt"), "truth": list("mmmmtttt")})
    >>> test = rs.permutation_test(tea, chi_square("guess ~ truth"))
    >>> test.statistic, round(test.pvalue * 70)
    (2.0, 34)
    """
    parsed = rs.Formula(formula)

    def prepare(data: Any) -> dict[str, Any]:
        import pandas as pd

        levels = pd.Index(pd.unique(parsed.outcome(data)))
        if len(levels) > MOST_CATEGORIES:
            raise rs.InputError(
                f"{parsed.responses[0]} has {len(levels):,} different values, and chi_square takes "
                f"at most {MOST_CATEGORIES:,} categories. Group them, or compare numbers by rp.ks."
            )
        indicators = np.eye(len(levels))
        return {"features": lambda rows: indicators[levels.get_indexer(parsed.outcome(rows))]}

    # A column that a term computes with, as in I(x > 0), must stay a column of numbers.
    terms = [*parsed.responses, *(term.replace("`", "") for term in parsed.terms)]
    labels = [c for c in parsed.columns if c in terms] if set(parsed.columns) <= set(terms) else []
    null = f"{parsed.responses[0]} is independent of {' and '.join(parsed.terms)}"
    return rs.Sums(
        columns=parsed.columns,
        categorical=labels,
        by=parsed,
        responses=parsed.response_columns,
        prepare=prepare,
        learns_frequencies=False,
        finish=_pearson,
        classical_pvalue=_pearson_pvalue,
        n_groups=SEVERAL,
        grows=True,
        alternative="greater",
        refuses={"signs"},
        null=null,
        impose_null=with_pooled_rows,
        imposed=null,
    )
