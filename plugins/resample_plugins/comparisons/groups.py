"""Statistics that compare means: first minus second, in the order of the tuple or the levels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.contrasts import STUDENT, WELCH, Contrast, pooled_variance
from ..common.inputs import (
    ONE,
    TWO,
    Columns,
    check_number,
    check_option,
    differences,
    is_formula,
    matrix_of,
    of_columns,
    of_groups,
    of_pairs,
)
from ..common.samples import settled, through


def _subtract(data: Any, measured: Sequence[Hashable]) -> dict[str, Any]:
    if len(measured) != 2:
        raise rs.InputError(f"paired=True takes two columns or samples, but has {len(measured)}.")
    return {"features": lambda rows: differences(*matrix_of(rows, measured).T)}


def _of_differences(source: Columns) -> dict[str, Any]:
    return of_pairs(source) | {"prepare": _subtract, "learns": False}


def _of_samples(source: Columns) -> dict[str, Any]:
    """Two groups for a formula, one sample for columns, and either for bare data."""
    if is_formula(source):
        return of_groups(source) | {"n_groups": TWO}
    counts = ONE | TWO if source is None else ONE
    return of_columns(source) | {"n_groups": counts, "refuses": {"pairings"}}


def _null(mu: float, trim: float, paired: bool, groups: int) -> str:
    mean = "trimmed mean" if trim else "mean"
    if groups == 1:
        return f"the {mean}{' difference' * paired} is {mu:g}"
    return f"the first {mean} exceeds the second by {mu:g}" if mu else f"the {mean}s are equal"


def _sigmas(sigma: Any) -> tuple[float, ...]:
    if sigma is None:
        return ()
    found = tuple(check_number("sigma", one) for one in np.ravel(np.array(sigma, dtype=object)))
    if len(found) not in (1, 2) or min(found) <= 0:
        raise rs.InputError(f"sigma={sigma!r} must be a positive number, or one for each group.")
    return found


@rs.statistic
def t_stat(
    formula: Columns = None,
    *,
    equal_var: bool = False,
    paired: bool = False,
    trim: float = 0,
    mu: float = 0,
    sigma: float | Sequence[float] | None = None,
) -> rs.Form:
    """The t statistic of one sample, of two groups (Welch's by default) or of pairs.

    Parameters
    ----------
    formula
        "y ~ g" for two groups, a column or a list of them for one sample, or nothing for bare data.
    equal_var
        Whether to pool the variances, as in Student's test.
    paired
        Whether to use the differences of a tuple, of a list of two columns, or of two groups' rows,
        which are paired by the call's `groups` or else in order.
    trim
        The share to trim from each end, as in Yuen's test.
    mu
        The mean, or the difference of means, under the null hypothesis.
    sigma
        The known standard deviation, or one for each group, which makes this a z statistic.

    Examples
    --------
    >>> test = rs.permutation_test(([1, 2, 3, 6], [4, 7, 8, 9]), t_stat())
    >>> round(test.statistic, 4), round(test.pvalue * 70)
    (-2.6186, 4)
    """
    check_option("equal_var", equal_var, (False, True))
    check_option("paired", paired, (False, True))
    trim, mu = check_number("trim", trim, 0, 0.5), check_number("mu", mu)
    contrast = Contrast(equal_var, _sigmas(sigma))
    if trim and contrast.sigma:
        raise rs.InputError(
            "sigma= cannot be combined with trim=, because it does not give a trimmed mean's "
            "standard error. Leave out one of them."
        )
    words = partial(_null, mu, trim, bool(paired))
    # Only a statistic that estimates each group's variance tests the means alone when permuted.
    robust = not (equal_var or contrast.sigma)
    fields = _of_differences(formula) if paired else _of_samples(formula)
    fields |= {"mu": mu, "null": words if robust else None, "imposed": words, "grows": True}
    fields |= {"studentized": robust, "null_value": 0}
    terms = contrast.estimate, contrast.error
    if not (trim or paired):
        return rs.Moments(**fields, finish=contrast.t, classical_pvalue=contrast.pvalue, t_of=terms)
    form: Any = rs.Moments
    summarise: Any = settled
    if trim:
        from ..common.trimming import summaries

        form, summarise = rs.Sorted, partial(summaries, trim)
    fields["t_of"] = tuple(through(summarise, term, contrast.pvalue)["finish"] for term in terms)
    return form(**fields, **through(summarise, contrast.t, contrast.pvalue))


@rs.statistic
def mean_difference(formula: Columns = None, *, paired: bool = False) -> rs.Moments:
    """The difference of two groups' means, with Welch's standard error and p-value.

    With `paired`, it is the mean of the differences, and the data are as for `t_stat`.
    """
    check_option("paired", paired, (False, True))
    fields = _of_differences(formula) if paired else of_groups(formula) | {"n_groups": TWO}
    return rs.Moments(
        **fields,
        order=1,
        finish=WELCH.estimate,
        standard_error=WELCH.error,
        classical_pvalue=WELCH.pvalue,
        null_value=0,
        imposed="the means are equal",
    )


def _d(a: rs.Summary, b: rs.Summary) -> np.ndarray:
    return (a.offset - b.offset) / np.sqrt(pooled_variance(a, b))


@rs.statistic
def cohens_d(formula: str | None = None) -> rs.Moments:
    """The difference of two groups' means over their pooled standard deviation.

    Its standard error is the large-sample one for normal data, and its p-value is Student's.
    """
    return rs.Moments(
        **of_groups(formula),
        n_groups=TWO,
        finish=_d,
        standard_error=lambda a, b: np.sqrt(1 / a.n + 1 / b.n + _d(a, b) ** 2 / (2 * (a.n + b.n))),
        classical_pvalue=STUDENT.pvalue,
        null_value=0,
        imposed="the means are equal",
    )
